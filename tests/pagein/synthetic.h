/* Modules made by hand, so that the pager is tested without a compiler or a loader. */
#ifndef THAW_TESTS_PAGEIN_SYNTHETIC_H
#define THAW_TESTS_PAGEIN_SYNTHETIC_H

#include "pagein/pager.h"
#include "pagein/proof/race.h"
#include "tests/pagein/check.h"

/* See bodies.S. */
typedef long body_function(void (*callback)(void), volatile int *gate);

/* Method i returns `first_answer + i`. A `body_size` of 0 only declares the methods. Its `user` is `first_answer`. */
struct table *make_module(uint32_t method_count, uint32_t body_size, uint32_t first_answer);

body_function *stub_at(struct table *module, uint32_t index);
long call_method(struct table *module, uint32_t index);
struct method_info info_at(struct table *module, uint32_t index);
struct pager_stats current_stats(void);

/* Wipes dead frames first: cmocka uses longjmp, so the pager scans whole stacks. */
void collect_now(enum collect_scope scope);

extern bool (*on_race)(enum race_point point, int tid);
extern void *(*on_miss)(struct method *method);

/* A thread that calls method `index`, whose callback blocks until wake_sleeper(). Returns once it is blocked. */
void start_sleeper(struct table *module, uint32_t index, volatile int *gate);
int sleeper_tid(void);
void wake_sleeper(void);
long join_sleeper(void);

#endif

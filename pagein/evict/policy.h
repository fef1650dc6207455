/*
 * When to collect, and how much. Needs the lock.
 *
 * A tick arms every entry; a method's next call disarms it, and is the only sign of warmth that the pager needs. So hot
 * code pays for one trip through the trampoline per tick, and nothing in between. The policy's clock is the number of
 * bytes paged in: a program that fits its budget has no ticks at all.
 */
#ifndef THAW_PAGEIN_EVICT_POLICY_H
#define THAW_PAGEIN_EVICT_POLICY_H

#include "pagein/state.h"

enum {
    IDLE_TICKS = 4,      /* ticks of the idle timer in one THAW_IDLE period */
    STRESS_RETRIES = 32, /* how often THAW_STRESS retries a collection that proved nothing */
};

/* A method is COLD if it was not called in the last eight ticks, HOT if it was in each of the last four, else WARM. */
enum warmth { COLD, WARM, HOT };

static inline enum warmth policy_warmth(const struct method *method) {
    return !method->history ? COLD : method->history < 0xf0 ? WARM : HOT;
}

/* Arms every resident method, as a tick does, but leaves its record of recent calls alone. */
void policy_arm_all(void);

/* Each returns whether to collect. If so, it has filled `goal` and armed the entries that the collection needs. */
bool policy_before_page_in(const struct method *method, size_t size, struct goal *goal);
bool policy_before_touch(struct goal *goal);
bool policy_on_request(enum collect_scope scope, struct goal *goal);
bool policy_on_idle_tick(struct goal *goal);

/* What a collection for the budget aims at, so that the next is some way off. */
size_t policy_low_water(void);

/* Whether policy_note_page_in() wants to know what paging this method in costs. */
bool policy_times_page_in(const struct method *method);

void policy_note_page_in(const struct method *method, int64_t cost);
void policy_note_eviction(struct method *method);
void policy_note_collection(struct goal goal);
void policy_set_budget(size_t bytes);

#endif

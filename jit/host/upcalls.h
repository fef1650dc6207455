/* The JIT's side of loader/upcalls.h, which documents each of these. */
#ifndef THAW_JIT_HOST_UPCALLS_H
#define THAW_JIT_HOST_UPCALLS_H

#include "loader/upcalls.h"

int compile_for_load(const struct compile_job *job, struct buffer *out, struct buffer *warnings);
bool should_merge_inputs(const struct compile_job *job);
bool tiering_configure(const char *name, const char *value, const char **problem);
bool tiering_is_on(void);
int tiering_enrol(const struct enrolment *enrolments, size_t count);
void tiering_withdraw(const struct table *module);
void *tiering_miss(void *user, struct method *missed);
int tiering_prepare(const void *stub, unsigned needs);
void tiering_describe(const void *stub, thaw_method_info *info);

#endif

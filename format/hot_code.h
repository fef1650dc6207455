/* How much of a linked module's code is resident once its hot methods have run, for `thaw pack` and `thaw inspect`. */
#ifndef THAW_FORMAT_HOT_CODE_H
#define THAW_FORMAT_HOT_CODE_H

#include "base/buffer.h"
#include "format/facts.h"

/* Starts zeroed. Free `windows`, which may have failed. */
struct hot_code {
    uint64_t hot_size, cold_size;
    uint64_t window_count;
    struct buffer windows; /* a byte for each: whether a hot body lies there */
};

void hot_code_add(struct hot_code *code, const struct method_fact *method, bool is_hot);

/* With the bodies where the linker put them, and with the hot ones side by side. */
uint64_t resident_as_linked(const struct hot_code *code);
uint64_t resident_when_packed(const struct hot_code *code);

#endif

/* Sizes, counts, durations and switches as people type them. Freestanding, and the same in every locale. */
#ifndef THAW_BASE_QUANTITY_H
#define THAW_BASE_QUANTITY_H

#include <stdbool.h>
#include <stdint.h>

/* Each returns NULL, or what is wrong with the text and how to write it. */
const char *parse_size(const char *text, uint64_t *bytes);           /* 4096, 64k, 64 KiB, 1.5M */
const char *parse_count(const char *text, uint64_t *count);          /* 20 */
const char *parse_duration(const char *text, uint64_t *nanoseconds); /* 30, 0.5, 250ms, 5 min */
const char *parse_switch(const char *text, bool *is_on);             /* 1, 0, on, No, TRUE */

#endif

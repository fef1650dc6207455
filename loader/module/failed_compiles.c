#include "loader/module/failed_compiles.h"

#include "pagein/pager.h"

static char cause[512]; /* its last byte stays NUL */

static size_t append(size_t length, const char *text) {
    for (; *text && length < sizeof cause - 1; text++)
        __atomic_store_n(&cause[length++], *text, __ATOMIC_RELAXED);
    return length;
}

void note_failed_compile(const char *subject, const char *problem) {
    __atomic_store_n(&cause[append(append(0, subject), problem)], 0, __ATOMIC_RELAXED);
    pager_count(PAGER_COUNTER(failed_compiles), 1);
}

void explain_failed_compile(struct buffer *out) {
    char copy[sizeof cause];
    for (size_t i = 0; i < sizeof cause; i++)
        copy[i] = __atomic_load_n(&cause[i], __ATOMIC_RELAXED);
    buffer_append_string(out, copy);
}

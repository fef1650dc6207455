#include "pagein/sys/text.h"

#include "pagein/sys/kernel.h"

#include <signal.h>
#include <sys/uio.h>

size_t text_length(const char *text) {
    size_t length = 0;
    while (text[length])
        length++;
    return length;
}

const char *text_after(const char *text, const char *prefix) {
    while (*prefix)
        if (*text++ != *prefix++)
            return NULL;
    return text;
}

bool text_equals(const char *text, const char *other) {
    const char *rest = text_after(text, other);
    return rest && !*rest;
}

char *text_put(char *to, const char *text) {
    while ((*to = *text++))
        to++;
    return to;
}

char *text_put_number(char *to, uint64_t number) {
    char digits[21] = {0}, *first = digits + sizeof digits - 1;
    do
        *--first = (char)('0' + number % 10);
    while (number /= 10);
    return text_put(to, first);
}

uint64_t text_read_number(const char **text, unsigned base) {
    const char *at = *text;
    while (*at == ' ')
        at++;
    if (text_after(at, "0x"))
        at += 2;
    uint64_t number = 0;
    for (;; at++) {
        unsigned digit = *at >= '0' && *at <= '9' ? (unsigned)*at - '0' : *at >= 'a' ? (unsigned)*at - 'a' + 10 : base;
        if (digit >= base)
            break;
        number = number * base + digit;
    }
    *text = at;
    return number;
}

void say_pieces(const char *const *pieces) {
    struct iovec parts[12] = {{"thaw: ", 6}};
    size_t count = 1;
    for (; *pieces && count < COUNT_OF(parts) - 1; pieces++)
        parts[count++] = (struct iovec){(void *)*pieces, text_length(*pieces)};
    parts[count++] = (struct iovec){"\n", 1};
    kernel(writev, 2, parts, count);
}

void abort_process(void) {
    /* The program's own handler would need a page-in too. */
    static const uint64_t default_action[4], only_abort = 1 << (SIGABRT - 1);
    kernel(rt_sigaction, SIGABRT, default_action, 0, sizeof only_abort);
    kernel(rt_sigprocmask, SIG_UNBLOCK, &only_abort, 0, sizeof only_abort);
    kernel(tkill, kernel(gettid, 0), SIGABRT);
    __builtin_trap();
}

#include "base/diagnostics.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_WORD = 32, SHORTEST_ABBREVIATION = 3 };

bool asks_for_help(const char *word) {
    return !strcmp(word, "--help") || !strcmp(word, "-h");
}

static void print_error(const char *format, va_list arguments) {
    fputs("thaw: error: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
}

int report_failure(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_error(format, arguments);
    va_end(arguments);
    return EXIT_FAILURE;
}

int report_misuse(const char *verb, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_error(format, arguments);
    va_end(arguments);
    fprintf(stderr, "Try 'thaw help%s%s'.\n", verb ? " " : "", verb ? verb : "");
    return EXIT_MISUSE;
}

static size_t least(size_t a, size_t b) {
    return a < b ? a : b;
}

/* Insertions, deletions, substitutions and swaps of neighbours. What follows a '=' is no part of a word. */
static size_t edit_distance(const char *a, const char *b) {
    size_t rows = least(strcspn(a, "="), LONGEST_WORD), columns = least(strcspn(b, "="), LONGEST_WORD);
    size_t cost[LONGEST_WORD + 1][LONGEST_WORD + 1];
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            if (!i || !j) {
                cost[i][j] = i + j;
                continue;
            }
            cost[i][j] = least(least(cost[i - 1][j], cost[i][j - 1]) + 1,
                               cost[i - 1][j - 1] + (tolower((unsigned char)a[i - 1]) != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                cost[i][j] = least(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return cost[rows][columns];
}

const char *closest_name(const char *word, const char *const *names, size_t count, size_t stride) {
    const char *closest = NULL;
    word += strspn(word, "-");
    size_t length = strcspn(word, "="), best = length > 4 ? 3 : 2;
    for (size_t i = 0; i < count; i++) {
        const char *name = *(const char *const *)((const char *)names + i * stride), *bare = name + strspn(name, "-");
        size_t distance = edit_distance(word, bare);
        if (length >= SHORTEST_ABBREVIATION && !strncasecmp(word, bare, length))
            distance = least(distance, 1);
        if (distance < best) {
            best = distance;
            closest = name;
        }
    }
    return closest;
}

int report_unknown(const char *verb, const char *kind, const char *word, const char *const *names, size_t count,
                   size_t stride) {
    const char *closest = closest_name(word, names, count, stride);
    if (closest)
        return report_misuse(verb, "unknown %s '%s'; did you mean '%s'?", kind, word, closest);
    return report_misuse(verb, "unknown %s '%s'", kind, word);
}

int finish_output(void) {
    if (fflush(stdout) || ferror(stdout))
        return report_failure("cannot write to standard output: %s", strerror(errno));
    return EXIT_SUCCESS;
}

int print_help(const char *text) {
    puts(text);
    return finish_output();
}

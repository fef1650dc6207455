/* Many methods, each reached through a table, so that each is a write of its own to the cache. */
#include <stdio.h>

#define METHOD(n)                                                                                                      \
    static unsigned mix##n(unsigned x) {                                                                               \
        for (int i = 0; i < (n); i++)                                                                                  \
            x = x * 31 + (x >> 7) + (n);                                                                               \
        return x;                                                                                                      \
    }
#define NAME(n) mix##n,
#define EACH(X) X(11) X(12) X(13) X(14) X(15) X(16) X(17) X(18) X(19) X(20) X(21) X(22)

EACH(METHOD)
static unsigned (*volatile methods[])(unsigned) = {EACH(NAME)};

int main(void) {
    unsigned x = 1;
    for (size_t i = 0; i < 100 * sizeof methods / sizeof *methods; i++)
        x = methods[i % (sizeof methods / sizeof *methods)](x);
    printf("%u\n", x);
    return 0;
}

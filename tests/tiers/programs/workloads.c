/* Runs the workloads that its second argument spells, such as "abab", and prints a checksum. The first argument says
 * how: through "calls", through an "inlined" callee, or in one call of an interpreter, with "switch" or "goto". With
 * "background", each lasts until it has optimised code of its own. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <thaw/thaw.h>
#include <unistd.h>

#define OPAQUE __attribute__((noinline, optnone))

/* Enough surprises for a method of the first two generations. */
enum { TURNS = 1200000 };

static unsigned long total;

OPAQUE static void add(unsigned long value) {
    total = total * 31 + value;
}

int classify(int kind, unsigned long turn) {
    if (kind == 'a') {
        add(turn);
        return 1;
    }
    if (kind == 'b') {
        add(turn ^ total >> 7);
        add(2);
        return 2;
    }
    add(turn * turn);
    add(3);
    add(total >> 9);
    return 3;
}

static int (*volatile classifier)(int, unsigned long) = classify;

__attribute__((noinline)) static void call_in_loop(int kind) {
    for (unsigned long turn = 0; turn < 100; turn++)
        total += (unsigned)classifier(kind, turn);
}

/* Returns the next instruction, or 0 at the end. */
OPAQUE static int fetch(const char *workloads) {
    static unsigned long turn;
    return workloads[turn++ / TURNS];
}

#define EIGHT(make, first)                                                                                             \
    make(first) make((first) + 1) make((first) + 2) make((first) + 3) make((first) + 4) make((first) + 5)              \
        make((first) + 6) make((first) + 7)
#define CASE(number)                                                                                                   \
    case (number):                                                                                                     \
        add(sum += (sum >> (number) % 13) * (number) + 1);                                                             \
        break;

__attribute__((noinline)) static unsigned long interpret_switch(const char *workloads) {
    unsigned long sum = 1;
    for (int instruction; (instruction = fetch(workloads));)
        switch (instruction) {
            EIGHT(CASE, 'a') EIGHT(CASE, 'i') EIGHT(CASE, 'q') EIGHT(CASE, 'A') EIGHT(CASE, 'I') default : abort();
        }
    return sum;
}

__attribute__((noinline)) static unsigned long interpret_goto(const char *workloads) {
    static const void *const labels[] = {&&end, &&a, &&b, &&c};
    unsigned long sum = 1;
    goto *labels[fetch(workloads) & 3];
a:
    add(sum += 3);
    goto *labels[fetch(workloads) & 3];
b:
    add(sum *= 5);
    goto *labels[fetch(workloads) & 3];
c:
    add(sum ^= total);
    goto *labels[fetch(workloads) & 3];
end:
    return sum;
}

OPAQUE static void call_until_optimised(int kind, long generation) {
    thaw_method_info info = {.size = sizeof info};
    while (thaw_statistic("reprofiled_methods") < generation || thaw_describe(classify, &info) ||
           info.tier != THAW_TIER_OPTIMISED) {
        for (unsigned long turn = 0; turn < TURNS / 10; turn++)
            classifier(kind, turn);
        usleep(1000); /* on a busy machine, the helper needs the core */
    }
}

OPAQUE int main(int count, char **arguments) {
    if (count != 3)
        return EXIT_FAILURE;
    const char *how = arguments[1], *workloads = arguments[2];
    if (!strcmp(how, "switch") || !strcmp(how, "goto"))
        add(*how == 's' ? interpret_switch(workloads) : interpret_goto(workloads));
    for (const char *kind = workloads; *kind && *how == 'c'; kind++)
        for (unsigned long turn = 0; turn < TURNS; turn++)
            classifier(*kind, turn);
    for (const char *kind = workloads; *kind && *how == 'i'; kind++)
        for (unsigned long turn = 0; turn < TURNS / 100; turn++)
            call_in_loop(*kind);
    for (const char *kind = workloads; *kind && *how == 'b'; kind++)
        call_until_optimised(*kind, kind - workloads);
    thaw_collect();
    printf("%lu\n", *how == 'b' ? 0 : total);
}

/* Runs the scenarios that its arguments name. Each checks that its call keeps its state as it moves. Prints "ok". */
#include "moving.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

typedef int four_ints __attribute__((vector_size(16)));
typedef double four_doubles __attribute__((vector_size(32)));
typedef short three_shorts __attribute__((ext_vector_type(3)));

SCENARIO static long double every_type(float step, _Bool flag) {
    BEGIN();
    struct watch watch = {0};
    signed char byte = 0;
    float single = 0;
    double twice = 0;
    long double extended = 1;
    __float128 quad = 0;
    unsigned __int128 wide = 0;
    unsigned _BitInt(17) odd = 0;
    four_ints ints = {0};
    four_doubles doubles = {0};
    three_shorts shorts = 0;
    while (goes_on(&watch)) {
        byte = (signed char)(byte - 1);
        single = single < 64 ? single + step : single;
        twice += step;
        extended += 0x1p-40L;
        quad += 3;
        wide += (unsigned __int128)opaque(3) << 63;
        odd += 5;
        flag = !flag;
        ints += (four_ints){1, 2, 3, (int)opaque(4)};
        doubles += (four_doubles){1, 2, 3, step};
        shorts += (three_shorts){1, 2, (short)opaque(3)};
    }
    long n = watch.turns;
    CHECK(byte == (signed char)-n && single == (n < 128 ? (float)n / 2 : 64) && twice == (double)n / 2);
    CHECK(quad == 3 * n && wide == (unsigned __int128)(3 * n) << 63 && odd == (5 * n & 0x1ffff) && flag == !(n & 1));
    CHECK(ints[0] == n && ints[3] == 4 * n && doubles[2] == 3.0 * (double)n && doubles[3] == twice);
    CHECK(shorts[1] == (short)(2 * n) && shorts[2] == (short)(3 * n));
    return extended - (long double)n * 0x1p-40L;
}

static void types(void) {
    CHECK(every_type((float)opaque(1) / 2, opaque(1)) == 1);
}

/* The call moves in the innermost loop, and the outer ones then define its values again. */
SCENARIO static void nested(void) {
    BEGIN();
    struct watch watch = {0};
    long total = 0, rows = 0;
    for (long plane = 1; plane <= opaque(3); plane++) {
        long scale = opaque(plane * 10);
        for (long row = 0; row < plane; row++, rows++) {
            long base = scale + opaque(row), own = 0;
            for (watch.turns = 0; rows ? watch.turns++ < 7 : goes_on(&watch); own++)
                total += base;
            total -= own * (plane * 10 + row);
        }
    }
    CHECK(!total && rows == 6 && watch.moves);
}

/* Here the outer loop turns often, so the call moves there. */
SCENARIO static void outer(void) {
    BEGIN();
    struct watch watch = {0};
    long total = 0;
    for (long i = 0; goes_on(&watch); i++)
        for (long j = 0; j < opaque(4); j++)
            total += i + j;
    CHECK(total == 4 * triangle(watch.turns) + 6 * watch.turns);
}

/* The first move is in the inner loop, and any second in the outer one, whose counter the first has redefined. */
SCENARIO static void outward(void) {
    BEGIN();
    struct watch watch = {0};
    long total = 0, rounds = 0;
    for (long i = 0; goes_on(&watch); i++) {
        while (!watch.moves)
            total += i * goes_on(&watch);
        total += i;
        rounds = i + 1;
        CHECK(total == triangle(rounds));
    }
    CHECK(rounds > TURNS_AFTERWARDS / 2);
}

SCENARIO static void irreducible(void) {
    BEGIN();
    struct watch watch = {0};
    long left = 0, right = 0;
    if (opaque(1))
        goto second;
first:
    left += opaque(2);
second:
    right += left;
    if (goes_on(&watch))
        goto first;
    CHECK(left == 2 * watch.turns && right == 2 * triangle(watch.turns + 1));
}

static jmp_buf before_loop, in_loop;

OPAQUE static void jump(jmp_buf to) {
    longjmp(to, 1);
}

/* The first jump leaves the continuation for the old frame, whose loop then moves again. */
SCENARIO static void jumps(void) {
    BEGIN();
    static struct watch watch;
    long kept = opaque(77);
    volatile long turns = 0, rounds = 0, inner_jumps = 0;
    setjmp(before_loop);
    CHECK(kept == 77 && turns == watch.turns);
    if (rounds++ == 2) {
        CHECK(inner_jumps == turns && turns > TURNS_AFTERWARDS);
        return;
    }
    watch.turns_afterwards = 0;
    while (goes_on(&watch)) {
        turns++;
        if (setjmp(in_loop))
            inner_jumps++;
        else
            jump(in_loop);
    }
    jump(before_loop);
}

OPAQUE static void fill(char *bytes, long size, int value) {
    memset(bytes, value, (size_t)size);
}

OPAQUE static void check_filled(const char *bytes, long size, int value) {
    for (long i = 0; i < size; i++)
        CHECK(bytes[i] == value);
}

/* The continuation restores stack pointers that the old frame saved. If it freed no array, the stack would overflow. */
SCENARIO static void arrays(void) {
    BEGIN();
    struct watch watch = {0};
    long size = opaque(300);
    char lasting[size];
    fill(lasting, size, 1);
    for (long round = 0; round < 3000; round++) {
        char middle[size * 100];
        fill(middle, size * 100, 2);
        while (!round && goes_on(&watch)) {
            char inner[size + watch.turns % 50];
            fill(inner, sizeof inner, 3);
            check_filled(middle, size, 2);
        }
        CHECK(middle[size * 100 - 1] == 2 && size == opaque(300));
    }
    check_filled(lasting, size, 1);
}

SCENARIO static double add_up(int count, ...) {
    BEGIN();
    struct watch watch = {0};
    double sum = 0;
    va_list list, copy;
    va_start(list, count);
    while (goes_on(&watch)) {
        va_copy(copy, list);
        for (int i = 0; i < count; i++)
            sum += va_arg(copy, int) * va_arg(copy, double);
        va_end(copy);
    }
    CHECK(va_arg(list, int) == 2);
    va_end(list);
    return sum / (double)watch.turns;
}

static void variadic(void) {
    CHECK(add_up(9, 2, .5, 2, 1., 2, 1.5, 2, 2., 2, 2.5, 2, 3., 2, 3.5, 2, 4., 2, 4.5) == 45);
}

struct big {
    long words[5];
};

static long *escaped;

OPAQUE static void bump(long *word) {
    ++*word;
    ++*escaped;
}

/* Locals keep their addresses, unless their lifetime starts inside the loop. */
SCENARIO static struct big accumulate(struct big step) {
    BEGIN();
    struct watch watch = {0};
    struct big sum = {0};
    long seen_elsewhere = 0;
    _Alignas(64) long aligned[8] = {0};
    escaped = &seen_elsewhere;
    while (goes_on(&watch)) {
        long brief = watch.turns;
        bump(&brief);
        bump(&aligned[opaque(5)]);
        bump(&step.words[4]);
        CHECK(brief == watch.turns + 1 && escaped == &seen_elsewhere && opaque((long)aligned) % 64 == 0);
        sum.words[opaque(1)] += step.words[1];
    }
    CHECK(seen_elsewhere == 3 * watch.turns && aligned[5] == watch.turns && step.words[4] == 5 + watch.turns);
    sum.words[0] = watch.turns;
    return sum;
}

/* The caller relies on the ABI's rule that the result's address comes back. */
static void locals(void) {
    struct big step = {{1, 2, 3, 4, 5}}, sum;
    struct big *(*volatile by_hand)(struct big *, struct big) = (void *)opaque((long)accumulate);
    CHECK(by_hand(&sum, step) == &sum && sum.words[1] == 2 * sum.words[0] && sum.words[0] && step.words[4] == 5);
}

/* A computed goto starts in the profiling tier. */
SCENARIO static void interpreter(void) {
    static const void *const labels[] = {&&add, &&twice, &&test};
    static const unsigned char program[] = {0, 1, 0, 2};
    struct watch watch = {.moves = atoi(getenv("MOVES")) - 1};
    const unsigned char *next = program + opaque(0);
    long sum = 0, doubled = 0;
    goto *labels[*next++];
add:
    sum += opaque(1);
    goto *labels[*next++];
twice:
    doubled = 2 * sum;
    goto *labels[*next++];
test:
    next = program + opaque(0);
    if (goes_on(&watch))
        goto *labels[*next++];
    CHECK(sum == 2 * (watch.turns + 1) && doubled == 2 * sum - 2);
}

static pthread_barrier_t all_inside;

SCENARIO static void *work(void *argument) {
    BEGIN();
    static _Thread_local long own_turns;
    struct watch watch = {0};
    long step = (long)argument, sum = step * goes_on(&watch);
    pthread_barrier_wait(&all_inside);
    /* A thread that is slow to start may skip a tier. */
    for (own_turns = 1; goes_on(&watch); own_turns++) {
        sum += step;
        watch.moves += watch.moves == 1;
    }
    CHECK(sum == step * watch.turns && own_turns == watch.turns);
    if (step & 1)
        pthread_exit(argument);
    return argument;
}

static void threads(void) {
    enum { COUNT = 4 };
    pthread_t workers[COUNT];
    pthread_barrier_init(&all_inside, NULL, COUNT);
    for (long i = 0; i < COUNT; i++)
        CHECK(!pthread_create(&workers[i], NULL, work, (void *)i));
    for (long i = 0; i < COUNT; i++) {
        void *result;
        CHECK(!pthread_join(workers[i], &result) && result == (void *)i);
    }
}

/* One child leaves before the call has moved, and one after. */
SCENARIO static void forks(void) {
    BEGIN();
    struct watch watch = {0};
    long sum = 0, is_child = 0, children = 0;
    for (long i = 0; goes_on(&watch); i++) {
        sum += i;
        if (!is_child && (i == 1 || watch.turns_afterwards == 5))
            children += !(is_child = !fork());
    }
    CHECK(sum == triangle(watch.turns));
    if (is_child)
        _exit(0);
    for (int status; children; children--)
        CHECK(wait(&status) > 0 && !status);
}

long one(long x) {
    return x + 1;
}

OPAQUE static long two(long x) {
    return x + 2;
}

/* The continuation has inlined `one`, which is replaced under it. */
SCENARIO static void replaces(void) {
    BEGIN();
    struct watch watch = {0};
    long expected = 1;
    long (*volatile pointer)(long) = one;
    while (goes_on(&watch)) {
        CHECK(pointer(0) == expected);
        if (watch.turns_afterwards == TURNS_AFTERWARDS / 2)
            expected += !thaw_replace(one, two, NULL);
    }
    CHECK(expected == 2 && pointer(0) == 2);
}

/* Evicts all that it can, with a frame in the old body and one in the continuation. */
SCENARIO static void trims(void) {
    BEGIN();
    struct watch watch = {0};
    long sum = 0;
    for (long i = 0; goes_on(&watch); i++) {
        sum += i;
        if (watch.turns_afterwards % 40 == 1)
            thaw_trim();
    }
    CHECK(sum == triangle(watch.turns));
}

/* These loops need their own frame, so they stay. */
SCENARIO static long restarts_arguments(int count, ...) {
    long sum = 0;
    for (int i = 0; i < count; i++) {
        va_list list;
        va_start(list, count);
        sum += va_arg(list, long);
        va_end(list);
    }
    return sum;
}

SCENARIO static int keeps_frame_address(void) {
    long local = 0;
    for (int i = 0; i < 50000; i++)
        local += opaque((long)&local) & 1;
    return opaque((long)&local) < (long)__builtin_frame_address(0);
}

SCENARIO static long holds_label(void) {
    long turns = 0;
    void *volatile target = opaque(1) ? &&again : &&done;
again:
    if (++turns == 50000)
        target = &&done;
    goto *target;
done:
    return turns;
}

static void stays(void) {
    CHECK(restarts_arguments(50000, 3L) == 150000 && keeps_frame_address() && holds_label() == 50000);
}

OPAQUE int main(int count, char **names) {
#define ROW(name) {#name, name}
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {ROW(types), ROW(nested),   ROW(outer),    ROW(outward), ROW(irreducible),
                     ROW(jumps), ROW(arrays),   ROW(variadic), ROW(locals),  ROW(threads),
                     ROW(forks), ROW(replaces), ROW(trims),    ROW(stays),   ROW(interpreter)};
    int run_count = 0;
    for (int i = 1; i < count; i++) {
        for (size_t j = 0; j < sizeof scenarios / sizeof *scenarios; j++) {
            if (!strcmp(names[i], scenarios[j].name)) {
                scenarios[j].run();
                run_count++;
            }
        }
    }
    CHECK(run_count == count - 1);
    puts("ok");
}

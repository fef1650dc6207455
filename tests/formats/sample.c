/* A small program with one of each thing that the formats describe. The fixtures and the fuzzers' seeds are made from
 * it, and the tests of faults compile, pack and load it. It prints "hello 23 32 8 7". */
int printf(const char *format, ...);
void absent(void) __attribute__((weak));

#ifndef FACTOR
#define FACTOR 2
#endif

#define METHOD __attribute__((noinline))

static const char *greeting;
_Thread_local int depth = 5;
int tally;
__attribute__((section("sample_list"), used)) static const int listed = 7;
extern const int __start_sample_list[];

__attribute__((constructor)) static void start(void) {
    greeting = absent ? "surprise" : "hello";
}

__attribute__((destructor)) static void finish(void) {
    tally = 0;
}

METHOD static int twice(int value) {
    tally++;
    return FACTOR * value;
}

/* A switch table. */
METHOD int choose(int which, int value) {
    switch (which) {
    case 0:
        return value + tally;
    case 1:
        return twice(value) + 3;
    case 2:
        return value * value;
    case 3:
        return twice(twice(value));
    case 4:
        return value / tally;
    default:
        return -1;
    }
}

/* A table of labels. */
METHOD int interpret(const char *program) {
    static const void *const steps[] = {&&end, &&add, &&doubled};
    int value = 0;
    goto *steps[*program++ - '0'];
add:
    value += 4;
    goto *steps[*program++ - '0'];
doubled:
    value = twice(value);
    goto *steps[*program++ - '0'];
end:
    return value;
}

/* Pinned, by its section. */
METHOD __attribute__((section("sample_code"))) int deepen(int by) {
    return depth += by;
}

int (*chooser)(int, int) = choose;

int main(void) {
    printf("%s %d %d %d %d\n", greeting, chooser(1, 10), interpret("11220"), deepen(3), __start_sample_list[0]);
    return 0;
}

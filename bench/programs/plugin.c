/* The module that the benchmarks of unloading load. It may import from an earlier one, or have a destructor. */
static volatile long factor = 3;

#ifdef WITH_IMPORT
long earlier(long question);
long (*ask_earlier)(long) = earlier;
#endif

#ifdef WITH_DESTRUCTOR
__attribute__((destructor)) static void finish(void) {
    factor = 0;
}
#endif

__attribute__((noinline)) static long scale(long value) {
    return value * factor;
}

long answer(long question) {
    return scale(question) + 1;
}

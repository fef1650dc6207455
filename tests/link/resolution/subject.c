/* Prints where each kind of reference landed. Whatever a native link prints is right. */
#include <stdio.h>

#define METHOD __attribute__((noinline))

const char *from_gcc(void), *from_archive(void), *wrapped(void), *hidden_by_script(void), *indirect(void);
const char *calls_back(void), *address_elsewhere(const char *(*)(void));
__attribute__((weak)) const char *absent(void);
__attribute__((weak, visibility("hidden"))) const char *absent_and_hidden(void);
int thread_local_sum(void);

__attribute__((weak)) METHOD const char *overridden_by_gcc(void) {
    return "weak";
}

__attribute__((weak)) METHOD const char *overridden_by_thaw(void) {
    return "weak";
}

METHOD const char *interposed(void) {
    return "its own";
}

METHOD const char *original(void) {
    return "original";
}

const char *alias(void) __attribute__((alias("original")));

METHOD static const char *namesake(void) {
    return "the subject's";
}

__attribute__((aligned(256))) METHOD const char *tail_call(void) {
    return from_archive();
}

int subject(void) {
    const char *(*volatile pointer)(void) = original;
    const char *(*volatile local)(void) = namesake;
    printf("%s, %s, %s, %s\n", overridden_by_gcc(), overridden_by_thaw(), from_gcc(), tail_call());
    printf("%s, %s, %s, %s\n", wrapped(), hidden_by_script(), indirect(), calls_back());
    printf("%s, %s\n", absent ? absent() : "absent", absent_and_hidden ? absent_and_hidden() : "absent");
    printf("%s, %s, %d, %s\n", alias(), local(), pointer == alias, address_elsewhere(pointer));
    printf("%d, %d\n", thread_local_sum(), thread_local_sum());
    return 0;
}

#include <string.h>

const char *original(void), *interposed(void), *__real_wrapped(void);

const char *overridden_by_thaw(void) {
    return "strong";
}

const char *__wrap_wrapped(void) {
    return strcmp(__real_wrapped(), "real") ? "a wrapper of the wrong function" : "a wrapper";
}

const char *hidden_by_script(void) {
    return "hidden";
}

const char *calls_back(void) {
    return interposed();
}

__attribute__((noinline)) static const char *namesake(void) {
    return "the other's";
}

const char *address_elsewhere(const char *(*pointer)(void)) {
    const char *(*volatile local)(void) = namesake;
    return pointer == original ? local() : "unequal";
}

static const char *chosen(void) {
    return "chosen";
}

static const char *(*resolve(void))(void) {
    return chosen;
}

const char *indirect(void) __attribute__((ifunc("resolve")));

/* Each access model, and in an executable each of their relaxations. */
extern _Thread_local int in_dependency;
_Thread_local int exported = 10;
static _Thread_local int first = 100, second = 1000;
__attribute__((tls_model("initial-exec"))) _Thread_local int initial = 10000;

int thread_local_sum(void) {
    return in_dependency++ + exported++ + first++ + second++ + initial++;
}

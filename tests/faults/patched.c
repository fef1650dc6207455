/* A program to patch. For each number N that it reads, it makes the Nth allocation from then on fail, and prints what
 * its two methods return, how many allocations there were since the last number, and how many are held. */
#include <dlfcn.h>
#include <stdio.h>
#include <sys/prctl.h>

#ifndef VERSION
#define VERSION 1
#endif

volatile int zero;

#if VERSION > 1
int added_variable = VERSION;
__attribute__((noinline)) static int added(void) {
    return added_variable + zero;
}
#else
#define added() (VERSION + zero)
#endif

__attribute__((noinline)) int first(void) {
    return VERSION + zero;
}

__attribute__((noinline)) int second(void) {
    return added();
}

int main(void) {
    void (*fail_next)(long, long *, long *) = (void (*)(long, long *, long *))dlsym(RTLD_DEFAULT, "fail_next");
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    for (long number, made, held; fail_next && scanf("%ld", &number) == 1; fflush(stdout)) {
        fail_next(number, &made, &held);
        printf("%d %d %ld %ld\n", first(), second(), made, held);
    }
    return 0;
}

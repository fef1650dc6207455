/* Code for another compiler, which uses what a C object can: imported variables, TLS, commons and constructors. */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Of the shared library, which lies out of reach. */
extern struct far {
    long count;
    char bytes[4];
    double real;
} far;
extern int (*far_hook)(int);
extern int missing __attribute__((weak));
long far_count(void);
/* Of managed.c. */
int managed(int (*back)(int), int number);

int common_count;
static _Thread_local int own = 5;
_Thread_local char exported[8] = "first";

__attribute__((constructor(200))) static void early(void) {
    fputs("early\n", stdout);
}

__attribute__((destructor)) static void late(void) {
    fputs("late\n", stdout);
}

__attribute__((noinline)) static int choose(int number) {
    switch (number) {
    case 0:
        return puts("zero");
    case 1:
        return optind + 1;
    case 2:
        return putchar('\n');
    case 3:
        return far.bytes[3];
    case 4:
        return own++;
    default:
        return far_hook(number);
    }
}

static void *in_thread(void *argument) {
    own += 10;
    exported[0] = 'F';
    printf("%d %s\n", own, exported);
    return argument;
}

/* A leaf, whose array lies below the stack pointer. */
__attribute__((noinline)) static long change_far(long first, long second) {
    volatile long kept[14];
    for (int i = 0; i < 14; i++)
        kept[i] = i * first;
    far.count += second;
    far.bytes[1] = 7;
    far.bytes[2] = (char)(far.bytes[2] ^ first);
    far.real *= 1.5;
    __atomic_fetch_add(&far.count, 100, __ATOMIC_SEQ_CST);
    long sum = far.count > 5 ? second : first;
    for (int i = 0; i < 14; i++)
        sum += kept[i];
    return sum;
}

int main(void) {
    for (int i = 0; i < 7; i++)
        printf("%d ", managed(choose, i));
    printf("%ld\n", change_far(getpid() ? 3 : 4, getpid() ? 9 : 8));
    printf("%d %d %d %d %g %ld %ld\n", far_hook(1), far.bytes[1], far.bytes[2], !&missing, far.real, far_count(),
           far.count);
    pthread_t thread;
    pthread_create(&thread, NULL, in_thread, NULL);
    pthread_join(thread, NULL);
    errno = 0;
    printf("%d %s %d %d\n", own, exported, common_count, close(-1) ? errno : 0);
    return 0;
}

/* Registers a handler of every kind, each of which tells the host this copy's number. */
#include <pthread.h>
#include <stdlib.h>

void note(const char *event, int copy);
static int number;

static void exiting(void) {
    note("exit", number);
}
static void leaving(void) {
    note("quick", number);
}
static void prepare(void) {
    note("prepare", number);
}
static void parent(void) {
    note("parent", number);
}
static void child(void) {
    note("child", number);
}

void enrol(int given) {
    number = given;
    if (atexit(exiting) || at_quick_exit(leaving) || pthread_atfork(prepare, parent, child))
        abort();
}

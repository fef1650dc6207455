/*
 * Takes the steps that its arguments name. "N" loads registrar.o as copy N, and "-N" unloads that. "native" registers
 * the host's own handlers, as copy 0. "churn" has thousands of copies come and go unheard, with one always loaded.
 */
#include "registrar.c" /* NOLINT(bugprone-suspicious-include): the host is one more copy */

#include <assert.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <thaw/thaw.h>
#include <unistd.h>

enum { UNHEARD = -1 };
static int unheard_exits;

void note(const char *event, int copy) {
    if (copy == UNHEARD)
        unheard_exits++;
    else
        dprintf(1, "%s%d ", event, copy);
}

static __attribute__((noinline)) thaw_module *load(int copy) {
    thaw_module *module;
    assert(!thaw_load("registrar.o", NULL, &module));
    ((void (*)(int))thaw_symbol(module, "enrol"))(copy);
    return module;
}

static void collect(void) {
    for (int i = 0; i < 100 && thaw_statistic("retired_modules"); i++)
        thaw_collect();
}

static void churn(int count) {
    unheard_exits = 0;
    thaw_module *module = NULL;
    for (int i = 0; i < count; i++) {
        thaw_module *next = load(UNHEARD);
        thaw_unload(module);
        module = next;
    }
    thaw_unload(module);
    collect();
    assert(unheard_exits == count);
}

int main(int argc, char **argv) {
    static thaw_module *modules[100];
    for (char **step = argv + 1; step < argv + argc; step++) {
        int copy = atoi(*step);
        if (copy > 0) {
            modules[copy] = load(copy);
        } else if (copy < 0) {
            thaw_unload(modules[-copy]);
            collect();
        } else if (!strcmp(*step, "native")) {
            enrol(0);
        } else if (!strcmp(*step, "fork")) {
            if (!fork())
                _exit(0);
            wait(NULL);
        } else if (!strcmp(*step, "churn")) {
            churn(8300);
        } else {
            quick_exit(0);
        }
    }
    return 0;
}

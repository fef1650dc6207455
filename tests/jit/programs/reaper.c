/* Inherits orphans, has helpers of every kind come and go, and prints what it notices of them. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <thaw/thaw.h>
#include <unistd.h>

static volatile sig_atomic_t signals;

static void count_signal(int number) {
    (void)number;
    signals++;
}

int main(void) {
    if (getpid() != 1)
        prctl(PR_SET_CHILD_SUBREAPER, 1);
    signal(SIGCHLD, count_signal);
    static const char ir[] = "define i32 @f() { ret i32 42 }";
    thaw_module *module;
    if (thaw_load_bytes(ir, strlen(ir), &(thaw_load_options){sizeof(thaw_load_options), .flags = THAW_LAZY}, &module))
        return 1;
    int answer = ((int (*)(void))thaw_symbol(module, "f"))();
    int waited = wait(NULL);
    /* The two helpers leave for lack of work. Only a wait for hidden children shows when. */
    for (int i = 0; i < 2; i++)
        waitpid(-1, NULL, __WALL);
    printf("answer %d, wait %d, signals %d\n", answer, waited, signals);
    fflush(stdout);
    _exit(0);
}

/* Preloaded, it prints the stack of a program that aborts, as the crash handlers of servers do. */
#include <execinfo.h>
#include <signal.h>
#include <unistd.h>

enum { FRAME_LIMIT = 64 };

static void print_stack(int signal_number) {
    void *frames[FRAME_LIMIT];
    backtrace_symbols_fd(frames, backtrace(frames, FRAME_LIMIT), STDERR_FILENO);
    raise(signal_number);
}

__attribute__((constructor)) static void install(void) {
    void *frame;
    backtrace(&frame, 1); /* loads the unwinder, which a handler must not do */
    sigaction(SIGABRT, &(struct sigaction){.sa_handler = print_stack, .sa_flags = SA_RESETHAND}, NULL);
}

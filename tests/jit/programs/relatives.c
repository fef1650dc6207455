/* Fork children that are refused shared memory, and so share the relay. Its argument names what they do to each other.
 */
#define _GNU_SOURCE
#include "drop.h"
#include "jit/protocol/starter.h"

#include <assert.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <thaw/thaw.h>

enum { FUNCTIONS = 2000, CROWD = 3 * RELAY_LINES, CALLS = 6 };

static struct starter_inbox *inbox;
static struct starter_outbox *outbox;

/* Its function number N returns `base` + N. One has more code than a step of the relay carries. */
static thaw_module *load(int count, int base) {
    char *ir;
    size_t size;
    FILE *text = open_memstream(&ir, &size);
    for (int i = 0; i < count; i++) {
        fprintf(text, "define i32 @f%d() { %%p = alloca i32\n", i);
        for (int j = 0; i == CALLS - 1 && j < RELAY_STEP_LIMIT / 2; j++)
            fprintf(text, "store volatile i32 %d, ptr %%p\n", j);
        fprintf(text, "ret i32 %d }\n", base + i);
    }
    fclose(text);
    thaw_module *module;
    assert(!thaw_load_bytes(ir, size, &(thaw_load_options){sizeof(thaw_load_options), .flags = THAW_LAZY}, &module));
    free(ir);
    return module;
}

static int call(thaw_module *module, int number) {
    char name[16];
    snprintf(name, sizeof name, "f%d", number);
    return ((int (*)(void))thaw_symbol(module, name))();
}

/* Returns how many shared mappings the process has. */
static int find_segments(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    assert(maps);
    int count = 0;
    for (char line[512], *rest; fgets(line, sizeof line, maps);) {
        uintptr_t start = strtoul(line, &rest, 16), size = strtoul(rest + 1, &rest, 16) - start;
        count += rest[4] == 's';
        if (rest[4] == 's' && size < 2 * sizeof *inbox)
            *(rest[2] == 'w' ? (void **)&inbox : (void **)&outbox) = (void *)start;
    }
    fclose(maps);
    assert(inbox && outbox);
    return count;
}

/* The child checks the results of `count` functions. A traced one stops first. */
static pid_t start_caller(thaw_module *module, int base, int first, int count, bool is_traced) {
    pid_t child = first % 2 ? _Fork() : fork();
    assert(child >= 0);
    if (child)
        return child;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (is_traced && (ptrace(PTRACE_TRACEME, 0, 0, 0) || raise(SIGSTOP)))
        _exit(UNAVAILABLE);
    for (int i = first; i < first + count; i++)
        if (call(module, i) != base + i)
            _exit(1);
    _exit(0);
}

/* Returns false once the child has ended, which it must do well. */
static bool stops(pid_t child) {
    int status;
    assert(waitpid(child, &status, 0) == child);
    if (WIFEXITED(status) && WEXITSTATUS(status) == UNAVAILABLE)
        _exit(UNAVAILABLE);
    assert(!status || (WIFSTOPPED(status) && (WSTOPSIG(status) == SIGTRAP || WSTOPSIG(status) == SIGSTOP)));
    return status;
}

static bool runs_to_system_call(pid_t child) {
    assert(!ptrace(PTRACE_SYSCALL, child, 0, 0));
    return stops(child);
}

/* ---- Sharing the lines ---- */

static void call_in_a_crowd(void) {
    thaw_module *module = load(FUNCTIONS, 1000);
    pid_t children[CROWD];
    drop("no_shmget");
    for (int i = 0; i < CROWD; i++)
        children[i] = start_caller(module, 1000, i, CALLS, false);
    for (int i = 0; i < CROWD; i++)
        assert(!stops(children[i]));
}

static unsigned claimed_lines(void) {
    unsigned lines = 0;
    for (int i = 0; i < RELAY_LINES; i++)
        lines |= __atomic_load_n(&inbox->relay.lines[i].is_claimed, __ATOMIC_RELAXED) << i;
    return lines;
}

/* Returns a child that is stopped `further` stops after it has claimed a line, or 0 if it ended before that. */
static pid_t stop_in_mid_call(thaw_module *module, int further) {
    pid_t child = start_caller(module, 1000, further, 1, true);
    bool is_alive = stops(child);
    for (unsigned before = claimed_lines(); is_alive && !(claimed_lines() & ~before);) {
        before &= claimed_lines();
        is_alive = runs_to_system_call(child);
    }
    while (is_alive && further--)
        is_alive = runs_to_system_call(child);
    return is_alive ? child : 0;
}

/* As many children as there are lines stop, each at another point of its call. Then one more calls. */
static void call_past(bool kills) {
    thaw_module *module = load(FUNCTIONS, 1000);
    find_segments();
    drop("no_shmget");
    pid_t children[RELAY_LINES];
    for (int i = 0; i < RELAY_LINES; i++)
        if ((children[i] = stop_in_mid_call(module, 2 * i)) && kills)
            assert(!kill(children[i], SIGKILL) && waitpid(children[i], NULL, 0) == children[i]);
    assert(children[0]);
    assert(!stops(start_caller(module, 1000, 0, CALLS, false)));
    for (int i = 0; !kills && i < RELAY_LINES; i++)
        assert(!children[i] || (!ptrace(PTRACE_DETACH, children[i], 0, 0) && !stops(children[i])));
}

/* ---- Forging ---- */

static bool is_task(const struct relay_step *step) {
    return step->action == RELAY_SEND && step->size > sizeof(struct relayed_request);
}

static struct relay_step note_task_of(thaw_module *module, int base) {
    struct relay_step task = {0};
    pid_t child = start_caller(module, base, 0, 1, true);
    for (bool is_alive = stops(child); is_alive; is_alive = runs_to_system_call(child))
        for (int i = 0; i < RELAY_LINES; i++)
            if (is_task(&inbox->relay.steps[i]))
                task = inbox->relay.steps[i];
    assert(is_task(&task));
    return task;
}

/* Swaps a child's task for `forged`, once. Returns whether the starter took that, and was not there first. */
static bool swap_task(thaw_module *module, int base, struct relay_step *forged) {
    int line = -1;
    bool was_taken = false;
    pid_t child = start_caller(module, base, 0, 1, true);
    for (bool is_alive = stops(child); is_alive; is_alive = runs_to_system_call(child)) {
        for (int i = 0; line < 0 && i < RELAY_LINES; i++) {
            struct relay_step *step = &inbox->relay.steps[i];
            if (!is_task(step))
                continue;
            assert(step->size == forged->size);
            ((struct task_header *)forged->bytes)->unit = ((struct task_header *)step->bytes)->unit;
            *step = *forged;
            line = i;
        }
        was_taken |= line >= 0 && !memcmp(outbox->relay.steps[line].bytes, forged->bytes, forged->size);
    }
    return was_taken;
}

/* The modules differ only in a constant, so the code of one would fit the other. */
static void forge_a_task(void) {
    thaw_module *honest = load(1, 1), *other = load(1, 2);
    find_segments();
    drop("no_shmget");
    struct relay_step forged = note_task_of(other, 2);
    while (!swap_task(honest, 1, &forged)) {
    }
}

/* The parent has mailboxes by now. Its child has only the starter's two segments, and cannot write to the answers. */
static void look_for_ways_in(void) {
    assert(call(load(1, 1), 0) == 1 && find_segments() > 2);
    drop("raw_fork");
    assert(find_segments() == 2 && mprotect(outbox, PAGE, PROT_READ | PROT_WRITE) && errno == EACCES);
}

int main(int argc, char **argv) {
    const char *scenario = argv[argc - 1];
    drop("no_new_privs");
    if (!strcmp(scenario, "crowd"))
        call_in_a_crowd();
    else if (!strcmp(scenario, "forge"))
        forge_a_task();
    else if (!strcmp(scenario, "ways_in"))
        look_for_ways_in();
    else
        call_past(!strcmp(scenario, "killed"));
    puts("ok");
    fflush(stdout);
    _exit(0);
}

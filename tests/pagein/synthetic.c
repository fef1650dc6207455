#include "tests/pagein/synthetic.h"

#include "format/linked.h"
#include "pagein/sys/kernel.h"

#include <linux/futex.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { RESERVE = 64 << 20, ZONE = 32 << 20, THREAD_STACK = 256 << 10 };

extern const uint8_t synthetic_body[], synthetic_body_end[];

bool (*on_race)(enum race_point point, int tid);
void *(*on_miss)(struct method *method);

bool race_hook(enum race_point point, int tid) {
    return on_race && on_race(point, tid);
}

static void *miss(void *user, struct method *method) {
    (void)user;
    return on_miss(method);
}

static struct space *the_space(void) {
    static struct space *space;
    if (!space) {
        uint8_t *reserve = mmap(NULL, RESERVE + ZONE / 4, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        store32(reserve + RESERVE, 0x3b031b01);
        struct space_plan plan = {
            .unwind = reserve + RESERVE, .reserve = reserve, .reserve_size = RESERVE, .zone_size = ZONE};
        assert_int_equal(pager_create_space(&plan, &space), 0);
    }
    return space;
}

body_function *stub_at(struct table *module, uint32_t index) {
    return (body_function *)(pager_table_part(module, PART_STUBS) + (size_t)index * STUB_SIZE + STUB_SIZE -
                             STUB_JUMP_SIZE);
}

static void write_stub(struct table *module, uint32_t index) {
    uintptr_t stub = (uintptr_t)stub_at(module, index);
    const struct entry *entry = (struct entry *)pager_table_part(module, PART_DATA) + index;
    uint8_t bytes[STUB_SIZE] = {0xcc, [STUB_SIZE - STUB_JUMP_SIZE] = 0xff, 0x25};
    stub_write_call(bytes + STUB_SIZE - STUB_JUMP_SIZE, stub, pager_space_thunk(the_space()));
    store32(bytes + STUB_SIZE - 4, (uint32_t)((uintptr_t)&entry->target - (stub + STUB_JUMP_SIZE)));
    assert_int_equal(pager_write(module, stub + STUB_JUMP_SIZE - STUB_SIZE, bytes, sizeof bytes), 0);
}

struct table *make_module(uint32_t method_count, uint32_t body_size, uint32_t first_answer) {
    static const struct table_hooks hooks = {record_compress, miss};
    struct table_plan plan = {.method_count = method_count, .hooks = &hooks, .user = (void *)(uintptr_t)first_answer};
    plan.parts[PART_STUBS].size = (size_t)method_count * STUB_SIZE;
    plan.parts[PART_DATA].size = method_count * sizeof(struct entry);
    struct table *module;
    assert_int_equal(pager_create_table(the_space(), &plan, &module), 0);

    struct method_plan *methods = calloc(method_count, sizeof *methods);
    uint8_t *code = calloc(method_count, body_size + 1);
    size_t length = (size_t)(synthetic_body_end - synthetic_body);
    for (uint32_t i = 0; methods && code && i < method_count; i++) {
        uint8_t *body = code + (size_t)i * body_size;
        write_stub(module, i);
        methods[i] = (struct method_plan){(uintptr_t)stub_at(module, i),
                                          {.shape.code_size = body_size, .place.code.bytes = body}};
        for (size_t at = length + 4; at < body_size; at++)
            body[at] = (uint8_t)random_below(16);
        if (body_size) {
            memcpy(body, synthetic_body, length);
            store32(body + length, first_answer + i);
        }
    }
    assert_int_equal(pager_define_methods(module, methods), 0);
    free(methods);
    free(code);
    return module;
}

long call_method(struct table *module, uint32_t index) {
    return stub_at(module, index)(NULL, NULL);
}

struct method_info info_at(struct table *module, uint32_t index) {
    struct method_info info;
    pager_describe_method(pager_method_in(module, index), &info);
    info.code = 0; /* on the stack it would keep the body */
    return info;
}

struct pager_stats current_stats(void) {
    struct pager_stats stats;
    pager_read_stats(&stats);
    return stats;
}

static __attribute__((noinline)) void wipe_dead_frames(void) {
    uint8_t frames[64 << 10];
    explicit_bzero(frames, sizeof frames);
}

void collect_now(enum collect_scope scope) {
    wipe_dead_frames();
    pager_collect(scope, CALLERS_FRAMES());
}

/* ---- The sleeper ---- */

static struct {
    pthread_t thread;
    atomic_int tid;
    atomic_int is_woken;
    body_function *method;
    volatile int *gate;
} sleeper;

static void sleep_until_woken(void) {
    sleeper.tid = gettid();
    while (!sleeper.is_woken)
        kernel(futex, &sleeper.is_woken, FUTEX_WAIT, false);
}

static void *run_sleeper(void *unused) {
    (void)unused;
    return (void *)sleeper.method(sleep_until_woken, sleeper.gate);
}

static bool sleeper_is_blocked(void) {
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/syscall", sleeper.tid);
    FILE *file = fopen(path, "r");
    char number[4] = "";
    bool in_futex = file && fgets(number, sizeof number, file) && !strcmp(number, "202");
    if (file)
        fclose(file);
    return in_futex;
}

void start_sleeper(struct table *module, uint32_t index, volatile int *gate) {
    sleeper.tid = 0;
    sleeper.method = stub_at(module, index);
    sleeper.gate = gate;
    sleeper.is_woken = false;
    /* A stack of its own, since glibc would hand out an old one, with old return addresses on it. */
    pthread_attr_t attributes;
    uintptr_t stack = map_pages(0, THREAD_STACK + 2 * PAGE, PROT_NONE) + PAGE;
    mprotect((void *)stack, THREAD_STACK, PROT_READ | PROT_WRITE);
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, (void *)stack, THREAD_STACK);
    assert_int_equal(pthread_create(&sleeper.thread, &attributes, run_sleeper, NULL), 0);
    pthread_attr_destroy(&attributes);
    while (!sleeper_is_blocked())
        usleep(100);
}

int sleeper_tid(void) {
    return sleeper.tid;
}

/* A race hook may call this, where none of the program's descriptors is open. */
void wake_sleeper(void) {
    sleeper.is_woken = true;
    kernel(futex, &sleeper.is_woken, FUTEX_WAKE, 1);
}

long join_sleeper(void) {
    void *answer;
    assert_int_equal(pthread_join(sleeper.thread, &answer), 0);
    return (long)answer;
}

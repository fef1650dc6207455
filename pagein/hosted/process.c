/* What pager.h offers for the whole process: collecting, statistics, fibers, and memory. */
#include "pagein/call/linked.h"
#include "pagein/call/lock.h"
#include "pagein/evict/collect.h"
#include "pagein/evict/pacing.h"
#include "pagein/evict/policy.h"
#include "pagein/evict/reclaim.h"
#include "pagein/hosted/private_memory.h"
#include "pagein/proof/stacks.h"

/* Larger requests get a mapping of their own, and leave the heap's reservation to bookkeeping. */
enum { OWN_MAPPING_SIZE = 256 << 10 };

struct collection {
    struct caller caller;
    enum collect_scope scope;
    bool has_begun;
};

static int64_t collect_on_request(void *argument) {
    struct collection *job = argument;
    struct goal goal;
    bool may_wait = job->scope != COLLECT_RETIRED;
    int64_t wait = may_wait || job->has_begun ? collect_attend(&job->caller) : 0;
    if (!wait && !job->has_begun) {
        job->has_begun = true;
        if (policy_on_request(job->scope, &goal))
            wait = collect(&job->caller, goal, may_wait);
    }
    if (!wait && job->scope == COLLECT_ALL)
        reclaim_working_memory();
    return wait;
}

void pager_collect(enum collect_scope scope, const void *frame) {
    run_locked(collect_on_request, &(struct collection){.caller.sp = (uintptr_t)frame, .scope = scope});
}

static int64_t attend(void *caller) {
    return collect_attend(caller);
}

void pager_attend(void) {
    run_locked(attend, &(struct caller){.sp = (uintptr_t)__builtin_frame_address(0)});
}

static int64_t read_stats(void *out) {
    linked_forget_unmapped();
    pager.stats.pending_bytes = pacing_garbage_bytes();
    *(struct pager_stats *)out = pager.stats;
    return 0;
}

void pager_read_stats(struct pager_stats *out) {
    run_locked(read_stats, out);
}

void pager_count_jit_compile(uint64_t nanoseconds) {
    __atomic_add_fetch(&pager.stats.jit_compiles, 1, __ATOMIC_RELAXED);
    __atomic_add_fetch(&pager.stats.jit_nanoseconds, nanoseconds, __ATOMIC_RELAXED);
}

void pager_count(size_t counter, uint64_t amount) {
    __atomic_add_fetch((uint64_t *)((char *)&pager.stats + counter), amount, __ATOMIC_RELAXED);
}

struct request {
    void *memory;
    size_t size, alignment;
    int status;
};

static int64_t set_stack(void *argument) {
    struct request *request = argument;
    request->status = stacks_register((uintptr_t)request->memory, request->size);
    return 0;
}

int pager_set_stack(const void *base, size_t size) {
    struct request request = {.memory = (void *)base, .size = size};
    run_locked(set_stack, &request);
    return request.status;
}

static int64_t allocate(void *argument) {
    struct request *request = argument;
    request->memory = heap_allocate_aligned(request->size, larger(request->alignment, 1));
    return 0;
}

void *pager_allocate(size_t size, size_t alignment) {
    if (size >= OWN_MAPPING_SIZE) {
        void *memory = (void *)map_pages(0, size, PROT_READ | PROT_WRITE);
        private_memory_count(memory ? size : 0);
        return memory;
    }
    struct request request = {.size = size, .alignment = alignment};
    run_locked(allocate, &request);
    return request.memory;
}

static int64_t release(void *argument) {
    const struct request *request = argument;
    heap_release(request->memory, request->size);
    return 0;
}

void pager_release(void *memory, size_t size) {
    if (memory && size >= OWN_MAPPING_SIZE) {
        kernel(munmap, memory, size);
        private_memory_count(-size);
    } else if (memory) {
        run_locked(release, &(struct request){.memory = memory, .size = size});
    }
}

/*
 * glibc serves only the libraries that ld.so loaded, so loaded modules get a __tls_get_addr() of their own. A thread's
 * block for a module is made when it first touches a variable, which covers threads that started before the load. That
 * can happen in a signal handler, so it takes no lock and uses the pager's allocator.
 *
 * Blocks cannot be freed by a key's destructor, since other destructors that run later may still use them. They are
 * swept up by later threads, once the kernel says that their own is gone.
 */
#include "loader/runtime/tls.h"

#include "base/error.h"
#include "pagein/pager.h"

#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { ROW_SIZE = 256, ROW_COUNT = 508, TEMPLATE_LIMIT = ROW_SIZE * ROW_COUNT };

struct tls_template {
    uint32_t row, column;
    size_t size, alignment, initial_size;
    ptrdiff_t static_distance; /* from the thread pointer to a block that glibc keeps, or 0 */
    uint8_t initial_bytes[];
};

/* A table of two levels never moves, so another thread can clear a slot while the owner adds one. */
typedef _Atomic(void *) slot;

struct thread {
    slot rows[ROW_COUNT]; /* each of ROW_SIZE slots that point to blocks */
    struct thread *next;
    clockid_t clock; /* the thread's own, which is valid for as long as it lives */
    uint32_t fork_generation;
};

static _Thread_local slot this_thread __attribute__((tls_model("initial-exec")));
/* Any thread may push. Only the holder of `busy` takes threads out, or changes `templates`. */
static _Atomic(struct thread *) threads;
static atomic_size_t threads_before_sweep;
static struct tls_template **templates[ROW_COUNT];
static size_t first_free_number;

/* A lock that holds its owner's fork generation, so that a child finds it free. */
static _Atomic uint64_t busy;

static bool try_lock(void) {
    uint64_t ours = (uint64_t)pager_fork_generation() + 1;
    return atomic_exchange(&busy, ours) != ours;
}

static void lock(void) {
    while (!try_lock())
        sched_yield();
}

static void unlock(void) {
    busy = 0;
}

/* ---- Blocks. One that is aligned beyond what the pager offers lies in a larger allocation, after its address. ---- */

enum { PAGER_ALIGNMENT_LIMIT = 4096 };

static void *allocate(size_t size, size_t alignment) {
    if (alignment <= PAGER_ALIGNMENT_LIMIT)
        return pager_allocate(size, alignment);
    void *memory = pager_allocate(size + alignment, sizeof memory);
    void **block = memory ? (void **)align_up((uintptr_t)memory + sizeof memory, alignment) : NULL;
    if (block)
        block[-1] = memory;
    return block;
}

static void release(void *block, size_t size, size_t alignment) {
    if (alignment <= PAGER_ALIGNMENT_LIMIT)
        pager_release(block, size);
    else
        pager_release(((void **)block)[-1], size + alignment);
}

/* ---- Templates ---- */

static bool enrol(struct tls_template *template) {
    for (; first_free_number < TEMPLATE_LIMIT; first_free_number++) {
        template->row = (uint32_t)(first_free_number / ROW_SIZE);
        template->column = first_free_number % ROW_SIZE;
        struct tls_template ***row = &templates[template->row];
        if (!*row && !(*row = pager_allocate(ROW_SIZE * sizeof **row, sizeof **row)))
            return false;
        if (!(*row)[template->column]) {
            (*row)[template->column] = template;
            return true;
        }
    }
    return false;
}

int tls_create(const char *name, size_t size, size_t alignment, size_t initial_size, struct tls_template **out) {
    struct tls_template *template = calloc(1, sizeof *template + initial_size);
    if (!template)
        return fail_out_of_memory();
    *template = (struct tls_template){.size = size ? size : 1, .alignment = alignment, .initial_size = initial_size};
    lock();
    bool enrolled = enrol(template), is_full = first_free_number == TEMPLATE_LIMIT;
    unlock();
    if (enrolled) {
        *out = template;
        return 0;
    }
    free(template);
    if (is_full)
        return fail(THAW_ELIMIT, "%s: %d modules have thread-local data already; unload some", name, TEMPLATE_LIMIT);
    return fail_out_of_memory();
}

uint8_t *tls_initial_bytes(struct tls_template *template) {
    return template->initial_bytes;
}

void tls_use_static_block(struct tls_template *template, const void *block) {
    template->static_distance = (intptr_t)block - (intptr_t)__builtin_thread_pointer();
}

void tls_destroy(struct tls_template *template) {
    if (!template)
        return;
    lock();
    for (struct thread *thread = threads; thread; thread = thread->next) {
        slot *row = thread->rows[template->row];
        void *block = row ? atomic_exchange(&row[template->column], NULL) : NULL;
        if (block)
            release(block, template->size, template->alignment);
    }
    templates[template->row][template->column] = NULL;
    size_t number = (size_t)template->row * ROW_SIZE + template->column;
    if (number < first_free_number)
        first_free_number = number;
    unlock();
    free(template);
}

static void free_thread(struct thread *thread) {
    for (size_t i = 0; i < ROW_COUNT; i++) {
        slot *row = thread->rows[i];
        for (size_t j = 0; row && j < ROW_SIZE; j++)
            if (row[j])
                release(row[j], templates[i][j]->size, templates[i][j]->alignment);
        if (row)
            pager_release(row, ROW_SIZE * sizeof *row);
    }
    pager_release(thread, sizeof *thread);
}

/* Whether the thread has exited. A record from before a fork may belong to the forking thread, under its old id. */
static bool is_gone(const struct thread *thread) {
    struct timespec unused;
    return thread->fork_generation == pager_fork_generation() && clock_getres(thread->clock, &unused) &&
           errno == EINVAL;
}

/* Frees the blocks of dead threads. It starts after `self`, which was just pushed, so it never changes the head. */
static void sweep(struct thread *self) {
    size_t wait = threads_before_sweep;
    if (wait) {
        atomic_compare_exchange_strong(&threads_before_sweep, &wait, wait - 1);
        return;
    }
    /* A vfork child runs on its parent's record, and would find all of its parent's threads gone. */
    if (is_gone(self) || !try_lock())
        return;
    size_t living = 0;
    for (struct thread **at = &self->next, *thread; (thread = *at);) {
        if (is_gone(thread)) {
            *at = thread->next;
            free_thread(thread);
        } else {
            at = &thread->next;
            living++;
        }
    }
    threads_before_sweep = living / 2;
    unlock();
}

/* Fills an empty slot, unless a signal handler does so first. Returns whether this call did. */
static bool fill(slot *place, size_t size, size_t alignment, const void *initial_bytes, size_t initial_size) {
    static const char message[] = "thaw: out of memory for a thread's thread-local variables\n";
    if (*place)
        return false;
    void *memory = allocate(size, alignment), *empty = NULL;
    if (!memory) {
        ssize_t ignored = write(STDERR_FILENO, message, sizeof message - 1);
        (void)ignored;
        abort();
    }
    if (initial_size)
        memcpy(memory, initial_bytes, initial_size);
    if (atomic_compare_exchange_strong(place, &empty, memory))
        return true;
    release(memory, size, alignment);
    return false;
}

/* Compilers have called __tls_get_addr() with a stack that is not aligned. */
__attribute__((noinline, cold, force_align_arg_pointer)) static void *first_touch(const struct tls_index *index) {
    const struct tls_template *template = (const struct tls_template *)index->module;
    int saved_errno = errno;
    bool is_new = fill(&this_thread, sizeof(struct thread), _Alignof(struct thread), NULL, 0);
    struct thread *self = this_thread;
    if (is_new) {
        pthread_getcpuclockid(pthread_self(), &self->clock);
        self->fork_generation = pager_fork_generation();
        self->next = threads;
        while (!atomic_compare_exchange_weak(&threads, &self->next, self)) {
        }
        sweep(self);
    }
    fill(&self->rows[template->row], ROW_SIZE * sizeof(slot), sizeof(slot), NULL, 0);
    slot *block = (slot *)self->rows[template->row] + template->column;
    fill(block, template->size, template->alignment, template->initial_bytes, template->initial_size);
    errno = saved_errno;
    return (uint8_t *)*block + index->offset;
}

void *__tls_get_addr(const struct tls_index *index);

/* NULL if this thread has touched none of the template's variables. */
__attribute__((no_sanitize("address", "undefined"))) static inline uint8_t *
own_block(const struct tls_template *template) {
    if (template->static_distance)
        return (uint8_t *)__builtin_thread_pointer() + template->static_distance;
    struct thread *self = this_thread;
    slot *row = self ? self->rows[template->row] : NULL;
    return row ? row[template->column] : NULL;
}

__attribute__((no_sanitize("address", "undefined"))) void *tls_address(const struct tls_index *index) {
    if (index->module < HOST_MODULE_LIMIT)
        return __tls_get_addr(index);
    uint8_t *block = own_block((const struct tls_template *)index->module);
    return block ? block + index->offset : first_touch(index);
}

bool tls_holds(const struct tls_template *template, const void *address, uintptr_t *offset) {
    const uint8_t *block = template ? own_block(template) : NULL;
    *offset = (uintptr_t)address - (uintptr_t)block;
    return block && *offset < template->size;
}

struct search {
    uintptr_t address;
    struct tls_index index;
    bool is_static, is_past_executable;
};

static bool asks_for_static_tls(const ElfW(Dyn) * dynamic) {
    for (; dynamic->d_tag != DT_NULL; dynamic++)
        if (dynamic->d_tag == DT_FLAGS)
            return dynamic->d_un.d_val & DF_STATIC_TLS;
    return false;
}

static int search_library(struct dl_phdr_info *library, size_t size, void *argument) {
    (void)size;
    struct search *search = argument;
    bool is_found = false;
    search->index = (struct tls_index){library->dlpi_tls_modid, search->address - (uintptr_t)library->dlpi_tls_data};
    search->is_static = !search->is_past_executable;
    search->is_past_executable = true;
    for (const ElfW(Phdr) *segment = library->dlpi_phdr; segment < library->dlpi_phdr + library->dlpi_phnum;
         segment++) {
        if (segment->p_type == PT_TLS)
            is_found = library->dlpi_tls_data && search->index.offset < segment->p_memsz;
        else if (segment->p_type == PT_DYNAMIC)
            search->is_static |= asks_for_static_tls((const ElfW(Dyn) *)(library->dlpi_addr + segment->p_vaddr));
    }
    return is_found;
}

bool tls_locate(const void *address, struct tls_index *out, bool *is_static) {
    struct search search = {.address = (uintptr_t)address};
    if (!dl_iterate_phdr(search_library, &search))
        return false;
    *out = search.index;
    *is_static = search.is_static;
    return true;
}

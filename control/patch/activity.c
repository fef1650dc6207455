#include "control/patch/activity.h"

#include "base/error.h"
#include "base/file.h"
#include "control/patch/stack_walk.h"
#include "loader/method/history.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ROUNDS = 100, PAUSE_MILLISECONDS = 2 };

/* For a sleeping thread, the kernel gives the stack pointer and program counter as the last two words of this file. */
static bool read_position(int thread, struct buffer *text, uintptr_t *sp, uintptr_t *pc) {
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/syscall", thread);
    text->size = 0;
    if (file_read(path, text) || !text->size)
        return false;
    const char *start = (const char *)text->bytes, *last = strrchr(start, ' ');
    const char *before = last ? memrchr(start, ' ', (size_t)(last - start)) : NULL;
    if (!before)
        return false;
    *sp = strtoull(before, NULL, 16);
    *pc = strtoull(last, NULL, 16);
    return true;
}

/* A copy of a stack is valid if the thread's registers are the same before and after it was read. */
static bool sample_thread(int thread, struct buffer *places) {
    struct buffer text = {0};
    uintptr_t sp, pc, sp_after, pc_after;
    size_t size = places->size;
    bool is_seen = read_position(thread, &text, &sp, &pc);
    if (is_seen && sp)
        list_frames(sp, pc, places);
    is_seen = is_seen && read_position(thread, &text, &sp_after, &pc_after) && sp == sp_after && pc == pc_after;
    if (!is_seen)
        places->size = size;
    places->failed |= text.failed;
    buffer_free(&text);
    return is_seen || tgkill(getpid(), thread, 0);
}

/* A process has no /proc after chroot(), and may not read its threads' registers after it has changed its user. */
static bool list_threads(struct buffer *threads) {
    DIR *folder =
        faccessat(AT_FDCWD, "/proc/thread-self/syscall", R_OK, AT_EACCESS) ? NULL : opendir("/proc/self/task");
    if (!folder)
        return false;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        int thread = (int)strtol(entry->d_name, NULL, 10);
        if (thread && thread != gettid())
            buffer_append(threads, &thread, sizeof thread);
    }
    closedir(folder);
    return true;
}

static int compare_places(const void *left, const void *right) {
    uintptr_t a = *(const uintptr_t *)left, b = *(const uintptr_t *)right;
    return (a > b) - (a < b);
}

int activity_sample(struct activity *out) {
    struct buffer threads = {0};
    bool is_blind = !list_threads(&threads);
    *out = (struct activity){.unseen_thread = is_blind ? getpid() : 0, .is_blind = is_blind};
    for (int round = 0; round < ROUNDS && threads.size && !out->places.failed; round++) {
        if (round)
            poll(NULL, 0, PAUSE_MILLISECONDS);
        size_t left = 0;
        FOR_EACH (const int, thread, &threads)
            if (!sample_thread(*thread, &out->places))
                BUFFER_ITEMS(&threads, int)[left++] = *thread;
        threads.size = left * sizeof(int);
    }
    if (threads.size)
        out->unseen_thread = *BUFFER_ITEMS(&threads, int);
    if (out->places.size)
        qsort(out->places.bytes, BUFFER_COUNT(&out->places, uintptr_t), sizeof(uintptr_t), compare_places);
    int status = threads.failed || out->places.failed ? fail_out_of_memory() : 0;
    buffer_free(&threads);
    return status;
}

void activity_free(struct activity *activity) {
    buffer_free(&activity->places);
}

static bool has_place_in(const struct activity *activity, uintptr_t start, size_t size) {
    const uintptr_t *places = BUFFER_ITEMS(&activity->places, uintptr_t);
    size_t low = 0, count = BUFFER_COUNT(&activity->places, uintptr_t);
    for (size_t high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (places[middle] < start)
            low = middle + 1;
        else
            high = middle;
    }
    return start && low < count && places[low] - start < size;
}

bool activity_includes(const struct activity *activity, void *method) {
    struct method_info info = {0};
    uintptr_t mapped = 0;
    uint32_t mapped_size = 0;
    loader_lock();
    const struct method *found = pager_method_of(method);
    if (found)
        pager_describe_method(found, &info);
    if (found && !info.user)
        mapped = pager_mapped_body(info.table, info.index, &mapped_size);
    /* A call that was traced or wrapped runs in the `previous` function's copy of the code. */
    const struct history *history = found ? history_if_any(found) : NULL;
    void *own_copy = history ? history->own_copy : NULL;
    loader_unlock();
    return has_place_in(activity, info.code, info.size) || has_place_in(activity, mapped, mapped_size) ||
           (own_copy && activity_includes(activity, own_copy));
}

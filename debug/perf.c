#include "debug/perf.h"

#include "debug/frames.h"
#include "format/eh_frame.h"
#include "pagein/sys/text.h"

#include <elf.h>
#include <linux/limits.h>
#include <sys/uio.h>

enum { JITDUMP_MAGIC = 0x4a695444, JITDUMP_VERSION = 1, CODE_LOAD = 0, CODE_UNWINDING_INFO = 4 };

struct file_header {
    uint32_t magic, version, size, machine, padding, pid;
    uint64_t time, flags;
};

struct record_header {
    uint32_t kind, size;
    uint64_t time;
};

/* Followed by the name and the code. */
struct load_record {
    struct record_header header;
    uint32_t pid, tid;
    uint64_t virtual_address, code_address, code_size, serial;
};

/* Followed by an .eh_frame and its .eh_frame_hdr, which perf puts behind the code of the next load. */
struct unwinding_record {
    struct record_header header;
    uint64_t size, table_size, mapped_size;
};

/* The end of the .eh_frame, and an .eh_frame_hdr with one entry. */
struct frames_end {
    uint32_t terminator;
    struct eh_hdr header;
    struct eh_hdr_slot slot;
};

static char folder[PATH_MAX], path[PATH_MAX + 32];
/* Whose file `path` is. A fork child starts its own, but what a vfork child brings in stays in its parent's memory. */
static uint32_t pid, fork_generation;
static uint64_t serial;

static uint64_t now(void) {
    return (uint64_t)read_clock(CLOCK_MONOTONIC);
}

/* perf finds the file by a mapping of it that is executable. It stays, for a perf that attaches later. */
static int create_file(void) {
    pid = (uint32_t)kernel(getpid, 0);
    fork_generation = self.runtime.pager->fork_generation;
    text_put(text_put_number(text_put(text_put(path, folder), "/jit-"), pid), ".dump");
    kernel(unlink, path);
    long file = kernel(openat, AT_FDCWD, path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return (int)file;
    struct file_header header = {JITDUMP_MAGIC, JITDUMP_VERSION, sizeof header, EM_X86_64, 0, pid, now(), 0};
    long result = kernel(write, file, &header, sizeof header);
    if (result >= 0)
        result = kernel(mmap, 0, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, file);
    kernel(close, file);
    return result < 0 ? (int)result : 0;
}

/* Writes the record to `to`, which has room for it. perf may take the addresses up to `limit` for it. */
static size_t describe_frames(const struct function *function, size_t frames, uintptr_t limit, uint8_t *to) {
    uint64_t start = function->code.start + align_up(function->code.end - function->code.start, 8);
    uint64_t table = start + frames + offsetof(struct frames_end, header);
    size_t size = frames + sizeof(struct frames_end),
           fde = frames_copy(&self, function, to + sizeof(struct unwinding_record), start);
    struct unwinding_record record = {{CODE_UNWINDING_INFO, (uint32_t)(sizeof record + size), now()},
                                      size,
                                      sizeof(struct frames_end) - offsetof(struct frames_end, header),
                                      start + size <= limit ? size : 0};
    struct eh_hdr_slot slot = {(int32_t)(function->code.start - table), (int32_t)(start + fde - table)};
    struct frames_end end = {0, eh_hdr_at(table, start, 1), slot};
    __builtin_memcpy(to, &record, sizeof record);
    __builtin_memcpy(to + sizeof record + frames, &end, sizeof end);
    return record.header.size;
}

static void write_function(long file, const struct function *function, uintptr_t limit) {
    static uint8_t unwinding[16 * PAGE];
    size_t frames = frames_size(&self, function);
    bool has_frames =
        frames && frames <= sizeof unwinding - sizeof(struct unwinding_record) - sizeof(struct frames_end);
    size_t name_size = text_length(function->name.text) + 1, code_size = function->code.end - function->code.start;
    struct load_record load = {{CODE_LOAD, (uint32_t)(sizeof load + name_size + code_size), now()},
                               pid,
                               pid == kernel(getpid, 0) ? (uint32_t)kernel(gettid, 0) : pid,
                               function->code.start,
                               function->code.start,
                               code_size,
                               serial++};
    struct iovec parts[] = {{unwinding, has_frames ? describe_frames(function, frames, limit, unwinding) : 0},
                            {&load, sizeof load},
                            {(void *)function->name.text, name_size},
                            {(void *)function->code.start, code_size}};
    if (code_size)
        kernel(writev, file, parts, COUNT_OF(parts));
}

/* The file is opened each time, since a program may close descriptors that it does not know. */
static void write_method(void *unused, const struct method *method) {
    (void)unused;
    int file = open_file(path, O_WRONLY | O_APPEND | O_NOFOLLOW);
    if (file < 0)
        return;
    struct function function;
    for (uint32_t i = 0; inferior_function(&self, method, i, &function); i++)
        write_function(file, &function, method->stub ? inferior_block(&self, method).end : 0);
    kernel(close, file);
}

static int start_file(void) {
    int status = create_file();
    if (!status)
        inferior_each_resident(&self, write_method, NULL);
    return status;
}

int perf_set_folder(const char *new_folder) {
    text_put(folder, new_folder);
    int status = *folder ? start_file() : 0;
    if (status)
        *folder = 0;
    /* To unwind, perf pretends that the records lie behind the code, where they must not hide another body. */
    self.runtime.pager->options.block_padding = *folder ? ZONE_GRANULE : 0;
    return status;
}

void perf_add(const struct method *method) {
    if (*folder && fork_generation == self.runtime.pager->fork_generation)
        write_method(NULL, method);
    else if (*folder)
        start_file();
}

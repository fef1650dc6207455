#include "cli/symbolize/target.h"

#include "base/error.h"
#include "base/file.h"
#include "base/strings.h"

#include <errno.h>
#include <gelf.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int compare_spans(const void *left, const void *right) {
    const struct span *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

void sort_spans(struct buffer *items, size_t item_size) {
    if (items->size)
        qsort(items->bytes, items->size / item_size, item_size, compare_spans);
}

static int compare_address(const void *key, const void *item) {
    uintptr_t address = *(const uintptr_t *)key;
    const struct span *span = item;
    return address < span->start ? -1 : address >= span->end;
}

void *find_span(const struct buffer *items, size_t item_size, uintptr_t address) {
    return items->size ? bsearch(&address, items->bytes, items->size / item_size, item_size, compare_address) : NULL;
}

/* ---- Core files ---- */

/* NT_FILE holds a count, the size of a page, three words for each mapping, and then their paths. */
static void read_file_note(struct target *target, struct reader note) {
    enum { ROW_SIZE = 3 * sizeof(uint64_t) };
    uint64_t count = read64(&note), page_size = read64(&note);
    struct reader paths = note;
    read_bytes(&paths, smaller(count, reader_left(&note)) * ROW_SIZE);
    for (uint64_t i = 0; i < count && !paths.failed; i++) {
        struct file_mapping mapping = {.span.start = read64(&note)};
        mapping.span.end = read64(&note);
        mapping.offset = read64(&note) * page_size;
        mapping.path = read_string(&paths);
        buffer_append(&target->mappings, &mapping, sizeof mapping);
    }
}

static void read_notes(struct target *target, const GElf_Phdr *segment) {
    Elf_Data *notes = elf_getdata_rawchunk(target->core, (int64_t)segment->p_offset, segment->p_filesz, ELF_T_NHDR);
    GElf_Nhdr header;
    for (size_t at = 0, name, start; notes && (at = gelf_getnote(notes, at, &header, &name, &start));) {
        struct reader note = reader_over((const uint8_t *)notes->d_buf + start, header.n_descsz);
        if (header.n_type == NT_FILE)
            read_file_note(target, note);
        if (header.n_type == NT_SIGINFO && !target->signal)
            target->signal = (int)read32(&note);
    }
}

static void read_segment(struct target *target, const GElf_Phdr *segment) {
    struct dumped_range range = {{segment->p_vaddr, segment->p_vaddr + segment->p_filesz}, segment->p_offset};
    struct reader contents = target->contents;
    read_bytes(&contents, segment->p_offset);
    read_bytes(&contents, segment->p_filesz);
    target->is_truncated |= contents.failed && segment->p_filesz;
    if (segment->p_type == PT_NOTE)
        read_notes(target, segment);
    if (segment->p_type == PT_LOAD && range.span.start < range.span.end)
        buffer_append(&target->dumped, &range, sizeof range);
}

int target_open_core(const char *name, Elf *core, struct target *out) {
    *out = (struct target){name, .descriptor = -1, .core = core};
    const Elf64_Ehdr *header = elf64_getehdr(core);
    if (!header || header->e_type != ET_CORE || header->e_machine != EM_X86_64)
        return fail(THAW_EFORMAT,
                    "%s: not a core file of x86-64; decompress it if need be, or use addr2line for a program's file",
                    name);
    size_t size = 0, count = 0;
    const char *bytes = elf_rawfile(core, &size);
    out->contents = reader_over(bytes, size);
    elf_getphdrnum(core, &count);
    GElf_Phdr segment;
    for (size_t i = 0; i < count && gelf_getphdr(core, (int)i, &segment); i++)
        read_segment(out, &segment);
    sort_spans(&out->dumped, sizeof(struct dumped_range));
    sort_spans(&out->mappings, sizeof(struct file_mapping));
    if (out->dumped.failed || out->mappings.failed)
        return fail_out_of_memory();
    if (!out->mappings.size)
        return fail(THAW_EFORMAT, "%s: it is damaged or cut short, and lists no files; raise the limit and dump again",
                    name);
    return 0;
}

static int open_core_file(struct target *target) {
    int descriptor = open(target->name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return fail(THAW_EIO, "%s: cannot read it: %s; give a core file or a process id", target->name,
                    strerror(errno));
    int status = target_open_core(target->name, elf_begin(descriptor, ELF_C_READ_MMAP, NULL), target);
    target->descriptor = descriptor;
    return status;
}

static bool read_core(const struct target *target, uintptr_t address, uint8_t *to, size_t size) {
    for (size_t part; size; address += part, to += part, size -= part) {
        const struct dumped_range *range = find_span(&target->dumped, sizeof *range, address);
        if (!range)
            return false;
        part = smaller(size, range->span.end - address);
        struct reader contents = target->contents;
        read_bytes(&contents, range->offset);
        read_bytes(&contents, address - range->span.start);
        const uint8_t *bytes = read_bytes(&contents, part);
        if (contents.failed)
            return false;
        memcpy(to, bytes, part);
    }
    return true;
}

/* ---- Processes ---- */

static void read_maps(struct target *target) {
    for (char *rest = (char *)target->maps_text.bytes, *line; (line = strsep(&rest, "\n"));) {
        struct file_mapping mapping = {.path = strchr(line, '/')};
        if (!mapping.path)
            continue;
        mapping.span.start = strtoul(line, &line, 16);
        mapping.span.end = strtoul(line + 1, &line, 16);
        mapping.offset = strtoul(line + strlen(" rwxp "), NULL, 16);
        buffer_append(&target->mappings, &mapping, sizeof mapping);
    }
}

static int open_process(struct target *target) {
    char path[64];
    long pid = strtol(target->name, NULL, 10);
    snprintf(path, sizeof path, "/proc/%ld/mem", pid);
    if ((target->descriptor = open(path, O_RDONLY | O_CLOEXEC)) < 0)
        return errno == ENOENT || errno == ESRCH
                   ? fail(THAW_EIO, "there is no process %s; for a core file of that name, write ./%s", target->name,
                          target->name)
                   : fail(THAW_EIO,
                          "process %ld: cannot read its memory: %s; this takes the rights that gdb would need", pid,
                          strerror(errno));
    target->pid = (pid_t)pid;
    snprintf(path, sizeof path, "/proc/%ld/maps", pid);
    int status = file_read(path, &target->maps_text);
    if (!status)
        read_maps(target);
    return target->mappings.failed ? fail_out_of_memory() : status;
}

/* ---- Either ---- */

bool is_process_id(const char *name) {
    return *name && !name[strspn(name, "0123456789")];
}

int target_open(const char *name, struct target *out) {
    *out = (struct target){name, .descriptor = -1};
    return is_process_id(name) ? open_process(out) : open_core_file(out);
}

void target_close(struct target *target) {
    elf_end(target->core);
    if (target->descriptor >= 0)
        close(target->descriptor);
    buffer_free(&target->mappings);
    buffer_free(&target->maps_text);
    buffer_free(&target->dumped);
}

bool target_has(const struct target *target, uintptr_t address) {
    return target->pid || find_span(&target->dumped, sizeof(struct dumped_range), address);
}

bool target_read(const struct target *target, uintptr_t address, void *to, size_t size) {
    return target->pid ? pread(target->descriptor, to, size, (off_t)address) == (ssize_t)size
                       : read_core(target, address, to, size);
}

const struct file_mapping *target_mapping_at(const struct target *target, uintptr_t address) {
    return find_span(&target->mappings, sizeof(struct file_mapping), address);
}

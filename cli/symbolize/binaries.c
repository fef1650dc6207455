/* The first page of a binary has its program headers and its build ID, and the kernel puts it in a core file. */
#include "cli/symbolize/binaries.h"

#include "base/strings.h"

#include <elfutils/libdwelf.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* In a file's own addresses. */
struct layout {
    struct span all, code;
    uint64_t code_offset;
};

static struct layout layout_of(Elf *elf) {
    struct layout layout = {.all.start = UINTPTR_MAX};
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
        struct span span = {segment.p_vaddr, segment.p_vaddr + segment.p_memsz};
        if (segment.p_type != PT_LOAD || !segment.p_memsz)
            continue;
        layout.all = (struct span){smaller(layout.all.start, align_down(span.start, PAGE)), span.end};
        if (segment.p_flags & PF_X && !layout.code.end) {
            layout.code.start = span.start;
            layout.code_offset = segment.p_offset;
        }
        layout.code.end = segment.p_flags & PF_X ? span.end : layout.code.end;
    }
    return layout;
}

static Elf *open_first_page(const struct binary *binary) {
    return elf_memory((char *)binary->first_page, sizeof binary->first_page);
}

/* Empty if it has none. */
static struct reader build_id_of(Elf *elf) {
    const void *bytes;
    ssize_t size = dwelf_elf_gnu_build_id(elf, &bytes);
    return size > 0 ? reader_over(bytes, (size_t)size) : reader_over("", 0);
}

/* False if the mapping starts no binary. A program may also map one as data, and its code then lies elsewhere. */
static bool read_binary(const struct target *target, const struct file_mapping *mapping, struct binary *out) {
    *out = (struct binary){.path = mapping->path, .descriptor = -1};
    if (mapping->offset || !target_read(target, mapping->span.start, out->first_page, PAGE) ||
        memcmp(out->first_page, ELFMAG, SELFMAG) != 0)
        return false;
    /* The section headers are not in memory. */
    store64(out->first_page + offsetof(Elf64_Ehdr, e_shoff), 0);
    store32(out->first_page + offsetof(Elf64_Ehdr, e_shnum), 0);
    Elf *elf = open_first_page(out);
    struct layout layout = layout_of(elf);
    elf_end(elf);
    out->bias = mapping->span.start - layout.all.start;
    out->span = (struct span){mapping->span.start, out->bias + layout.all.end};
    out->code_end = out->bias + layout.code.end;
    uintptr_t code = out->bias + layout.code.start;
    const struct file_mapping *holder = layout.code.end ? target_mapping_at(target, code) : NULL;
    return holder && same_text(holder->path, mapping->path) &&
           holder->offset + (code - holder->span.start) == layout.code_offset &&
           (holder != mapping || mapping->span.end <= align_up(out->code_end, PAGE));
}

void find_binaries(const struct target *target, struct buffer *out) {
    uintptr_t taken = 0;
    FOR_EACH (const struct file_mapping, mapping, &target->mappings) {
        struct binary binary;
        if (mapping->span.start >= taken && read_binary(target, mapping, &binary)) {
            buffer_append(out, &binary, sizeof binary);
            taken = binary.span.end;
        }
    }
}

/* For a binary without a build ID. Its first page could hide a small change, so the file must also predate the core. */
static bool seems_unchanged(const struct binary *binary, const struct target *target, int descriptor) {
    uint8_t page[PAGE] = {0};
    struct stat file, core;
    if (pread(descriptor, page, PAGE, 0) < 0 || fstat(descriptor, &file) || fstat(target->descriptor, &core))
        return false;
    bool is_newer = file.st_mtim.tv_sec != core.st_mtim.tv_sec ? file.st_mtim.tv_sec > core.st_mtim.tv_sec
                                                               : file.st_mtim.tv_nsec > core.st_mtim.tv_nsec;
    size_t skipped = sizeof(Elf64_Ehdr);
    return !memcmp(page + skipped, binary->first_page + skipped, PAGE - skipped) && (target->pid || !is_newer);
}

/* Thaw 0.1 packed a file without changing its build ID, so the end of the code must match too. */
static bool is_same_build(const struct binary *binary, const struct target *target, int descriptor, Elf *elf) {
    Elf *mapped = open_first_page(binary);
    struct reader wanted = build_id_of(mapped), found = build_id_of(elf);
    size_t size = reader_left(&wanted);
    bool is_same = size ? size == reader_left(&found) && !memcmp(wanted.at, found.at, size)
                        : seems_unchanged(binary, target, descriptor);
    elf_end(mapped);
    return is_same && binary->bias + layout_of(elf).code.end == binary->code_end;
}

/* A file of debug information has the build ID too, but none of the contents. */
static bool has_code(Elf *elf) {
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_DYNAMIC)
            return segment.p_filesz;
    return true;
}

bool binary_try_file(struct binary *binary, const struct target *target, const char *path) {
    struct stat status;
    /* A core file could name a device. */
    int descriptor = binary->file || stat(path, &status) || !S_ISREG(status.st_mode) ? -1 : open(path, O_RDONLY);
    if (descriptor < 0)
        return false;
    Elf *elf = elf_begin(descriptor, ELF_C_READ_MMAP, NULL);
    if (is_same_build(binary, target, descriptor, elf) && has_code(elf) && (binary->file = strdup(path))) {
        binary->descriptor = descriptor;
        binary->elf = elf;
        return true;
    }
    elf_end(elf);
    close(descriptor);
    return false;
}

/* A process may be in a container, and its files may have been upgraded since it started. */
void binary_find_file(struct binary *binary, const struct target *target) {
    const struct file_mapping *mapping = target_mapping_at(target, binary->span.start);
    struct buffer paths = {0};
    buffer_append_string(&paths, binary->path);
    if (target->pid)
        buffer_printf(&paths, "/proc/%1$d/root%2$s%5$c/proc/%1$d/exe%5$c/proc/%1$d/map_files/%3$lx-%4$lx%5$c",
                      target->pid, binary->path, mapping->span.start, mapping->span.end, 0);
    for (struct reader list = reader_over(paths.bytes, paths.size); reader_left(&list);)
        binary_try_file(binary, target, read_string(&list));
    binary->has_other_build = !binary->file && !access(binary->path, R_OK);
    buffer_free(&paths);
}

void binary_show_build_id(const struct binary *binary, struct buffer *out) {
    Elf *mapped = open_first_page(binary);
    struct reader id = build_id_of(mapped);
    buffer_printf(out, "%s", reader_left(&id) ? "" : "none");
    while (reader_left(&id))
        buffer_printf(out, "%02x", read8(&id));
    elf_end(mapped);
}

bool binary_read(const struct binary *binary, uintptr_t address, void *to, size_t size) {
    GElf_Phdr segment;
    for (int i = 0; binary->file && gelf_getphdr(binary->elf, i, &segment); i++) {
        uint64_t place = address - binary->bias - segment.p_vaddr;
        if (segment.p_type == PT_LOAD && size <= segment.p_filesz && place <= segment.p_filesz - size)
            return pread(binary->descriptor, to, size, (off_t)(segment.p_offset + place)) == (ssize_t)size;
    }
    return false;
}

void binary_close(struct binary *binary) {
    buffer_free(&binary->lines.units);
    elf_end(binary->elf);
    if (binary->file)
        close(binary->descriptor);
    free(binary->file);
}

#include "loader/program/raw_libraries.h"

#include "base/error.h"
#include "base/strings.h"
#include "loader/program/held.h"
#include "loader/program/own_file.h"
#include "loader/program/raw_calls.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool is_from_go(const struct mapped_file *file) {
    static const char build_id[] = "\4\0\0\0Go\0"; /* a note's type and name */
    for (const Elf64_Phdr *notes = file->segments; notes < file->segments + file->segment_count; notes++)
        if (notes->p_type == PT_NOTE &&
            memmem((void *)(file->bias + notes->p_vaddr), notes->p_filesz, build_id, sizeof build_id))
            return true;
    return false;
}

/* A sanitizer's runtime counts too, since it wants the file that is mapped as the executable. */
static bool imports_file_functions(const struct mapped_file *file) {
    const Elf64_Sym *symbols = mapped_pointer(file, DT_SYMTAB);
    const char *strings = mapped_pointer(file, DT_STRTAB);
    for (uint32_t i = 1, count = mapped_symbol_count(file); i < count; i++) {
        const char *name = strings + symbols[i].st_name;
        if (symbols[i].st_shndx == SHN_UNDEF && (takes_path(name) || starts_with(name, "__sanitizer_")))
            return true;
    }
    return false;
}

typedef bool search(const uint8_t *bytes, size_t size);

/* `flags` are those that a segment must have. */
static bool any_segment(const struct mapped_file *file, struct reader image, uint32_t flags, search *finds) {
    for (const Elf64_Phdr *segment = file->segments; segment < file->segments + file->segment_count; segment++) {
        struct reader rest = image;
        read_bytes(&rest, segment->p_offset);
        const uint8_t *bytes = read_bytes(&rest, segment->p_filesz);
        if (segment->p_type == PT_LOAD && segment->p_flags & flags && !rest.failed && finds(bytes, segment->p_filesz))
            return true;
    }
    return false;
}

/* The file is mapped a second time, so that the pages which this reads do not stay. The cheapest search comes first. */
static bool asks_kernel_for_link(const struct mapped_file *file) {
    struct stat status = {0};
    /* Not open() and close(), at which a thread could be cancelled within dlopen(). */
    int descriptor = (int)syscall(SYS_openat, AT_FDCWD, file->path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    fstat(descriptor, &status);
    void *bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    syscall(SYS_close, descriptor);
    if (bytes == MAP_FAILED)
        return false;
    struct reader image = reader_over(bytes, (size_t)status.st_size);
    bool asks = any_segment(file, image, PF_X, may_make_raw_call) && any_segment(file, image, PF_R, names_own_file) &&
                any_segment(file, image, PF_X, makes_raw_call);
    munmap(bytes, (size_t)status.st_size);
    return asks;
}

/* Only a library that reaches files without the C library is read. Reading all would slow every start, and would refuse
 * Rust's, which name the link for the C library and may make other calls themselves. */
int raw_library_check(const struct mapped_file *file) {
    /* These are known to be harmless, and most programs have one. */
    if (is_one_of(basename(file->path), "libm.so.6 libmvec.so.1 libthaw-*") ||
        (!is_from_go(file) && imports_file_functions(file)) || !asks_kernel_for_link(file))
        return 0;
    return fail(THAW_EUNSUPPORTED, "%s: " RAW_CALL_PROBLEM "; link the program with thaw-cc", file->path);
}

void raw_library_check_caller(void) {
    struct mapped_file file = mapped_holding(__builtin_return_address(0));
    /* program_bind() has checked those that were held. */
    if (!file.dynamic || is_being_started(&file) || !raw_library_check(&file))
        return;
    fprintf(stderr, "thaw: error: %s\n", last_failure());
    _exit(EXIT_FAILURE);
}

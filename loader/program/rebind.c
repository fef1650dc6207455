#include "loader/program/rebind.h"

#include "base/error.h"
#include "base/strings.h"
#include "format/program.h"
#include "loader/program/heaps.h"
#include "loader/program/identity.h"
#include "loader/program/mapped.h"
#include "loader/program/own_file.h"
#include "loader/program/scope.h"

#include <gnu/lib-names.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct rebinding {
    struct mapped_file *file;
    const struct mapped_file *executable;
    bool is_thaw, only_checks;
    void *(*special_function)(const char *name); /* may be NULL */
};

/* The function of a TLS descriptor whose argument is the variable's distance from the thread pointer. */
__attribute__((visibility("hidden"))) void fixed_tls_descriptor(void);
__asm__(".pushsection .text\n"
        "fixed_tls_descriptor:\n"
        "\tendbr64\n"
        "\tmov 8(%rax), %rax\n"
        "\tret\n"
        ".popsection");

/* `value` is an address, or an offset in the executable's thread-local block. */
static bool apply(const struct rebinding *rebinding, const Elf64_Rela *relocation, uintptr_t value) {
    struct mapped_file *file = rebinding->file;
    uint64_t *place = (uint64_t *)(file->bias + relocation->r_offset), sum = value + (uint64_t)relocation->r_addend;
    uint64_t distance = (uintptr_t)rebinding->executable->tls_block + sum - (uintptr_t)__builtin_thread_pointer();
    switch (ELF64_R_TYPE(relocation->r_info)) {
    case R_X86_64_GLOB_DAT:
    case R_X86_64_JUMP_SLOT:
        return mapped_write_word(file, place, value);
    case R_X86_64_64:
    case R_X86_64_DTPOFF64:
        return mapped_write_word(file, place, sum);
    case R_X86_64_DTPMOD64:
        return mapped_write_word(file, place, rebinding->executable->tls_module);
    case R_X86_64_TPOFF64:
        return mapped_write_word(file, place, distance);
    case R_X86_64_TLSDESC:
        return mapped_write_word(file, place, (uintptr_t)fixed_tls_descriptor) &&
               mapped_write_word(file, place + 1, distance);
    default:
        return false;
    }
}

static bool binds_to_itself(const struct mapped_file *file, const Elf64_Sym *symbol) {
    return ELF64_ST_BIND(symbol->st_info) == STB_LOCAL || ELF64_ST_VISIBILITY(symbol->st_other) != STV_DEFAULT ||
           (symbol->st_shndx != SHN_UNDEF &&
            (mapped_tag(file, DT_SYMBOLIC) || mapped_number(file, DT_FLAGS) & DF_SYMBOLIC));
}

#define TLS_PROBLEM                                                                                                    \
    "but the program's thread-local data takes more than %d bytes or is aligned to more than %d; define the variable " \
    "in a library, or link the program with thaw-cc"

void refuse_unreachable_tls(void) {
    fprintf(stderr,
            "thaw: error: a library or dlsym() asks for a thread-local variable of the program, " TLS_PROBLEM "\n",
            PROGRAM_TLS_SIZE, PROGRAM_TLS_ALIGNMENT);
    _exit(EXIT_FAILURE);
}

/* Where the file's reference is to lead. False to leave it as it is. */
static bool find_target(const struct rebinding *rebinding, const Elf64_Sym *reference, const char *name,
                        uintptr_t *out) {
    if (rebinding->special_function && (*out = (uintptr_t)rebinding->special_function(name)))
        return true;
    const Elf64_Sym *symbol = rebinding->is_thaw ? NULL : scope_find(name);
    if (!symbol || binds_to_itself(rebinding->file, reference))
        return false;
    *out = scope_address(symbol);
    /* These may call this very library, if it is preloaded. Those for files call only their namesakes. */
    return !is_identity_function(*out) && (reference->st_shndx == SHN_UNDEF || !is_own_file_function(*out));
}

static int rebind_one(const struct rebinding *rebinding, const Elf64_Rela *relocation, const Elf64_Sym *reference,
                      const char *name) {
    const char *path = rebinding->file->path;
    uintptr_t target;
    if (!find_target(rebinding, reference, name, &target))
        return 0;
    if (target == (uintptr_t)refuse_unreachable_tls)
        return fail(THAW_ELIMIT, "%s: uses the program's '%s', " TLS_PROBLEM, path, name, PROGRAM_TLS_SIZE,
                    PROGRAM_TLS_ALIGNMENT);
    if (rebinding->only_checks || apply(rebinding, relocation, target))
        return 0;
    return fail(THAW_EUNSUPPORTED, "%s: cannot be bound to the program's '%s'; build it with -fPIC", path, name);
}

static int rebind_table(const struct rebinding *rebinding, int64_t table_tag, int64_t size_tag, size_t first) {
    const struct mapped_file *file = rebinding->file;
    const Elf64_Rela *relocations = mapped_pointer(file, table_tag);
    const Elf64_Sym *symbols = mapped_pointer(file, DT_SYMTAB);
    const char *strings = mapped_pointer(file, DT_STRTAB);
    size_t count = mapped_number(file, size_tag) / sizeof *relocations;
    int status = 0;
    for (size_t i = first; !status && i < count; i++) {
        const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(relocations[i].r_info)];
        if (symbol != symbols)
            status = rebind_one(rebinding, &relocations[i], symbol, strings + symbol->st_name);
    }
    return status;
}

static bool has_file_name(const struct mapped_file *file, const char *start) {
    return starts_with(basename(file->path), start);
}

static int rebind_all(const struct buffer *files, bool only_checks, bool has_two_heaps) {
    struct rebinding rebinding = {.executable = BUFFER_ITEMS(files, struct mapped_file), .only_checks = only_checks};
    int status = 0;
    FOR_EACH (struct mapped_file, file, files) {
        rebinding.file = file;
        rebinding.is_thaw = has_file_name(file, "libthaw.") || has_file_name(file, "libthaw-");
        if (status || file == rebinding.executable || (rebinding.is_thaw && !has_two_heaps))
            continue;
        rebinding.special_function = rebinding.is_thaw                               ? heaps_function_for_thaw
                                     : has_two_heaps && has_file_name(file, LIBC_SO) ? heaps_function_for_libc
                                                                                     : NULL;
        if (!(status = rebind_table(&rebinding, DT_RELA, DT_RELASZ, mapped_number(file, DT_RELACOUNT))))
            status = rebind_table(&rebinding, DT_JMPREL, DT_PLTRELSZ, 0);
        mapped_protect(file);
    }
    return status;
}

int rebind_check(const struct buffer *files) {
    return rebind_all(files, true, false);
}

int rebind_libraries(const struct buffer *files) {
    return rebind_all(files, false, heaps_separate());
}

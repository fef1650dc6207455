#include "pagein/hosted/imports.h"

#include "pagein/sys/kernel.h"
#include "pagein/sys/text.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <link.h>

struct job {
    const struct stand_in *stand_ins;
    size_t count;
    int64_t files_to_skip;
};

/* Of the files that the process has ever loaded. */
static unsigned long long visited_count;

static const struct link_map *file_at(const void *address) {
    struct dl_find_object found;
    return _dl_find_object((void *)address, &found) ? NULL : found.dlfo_link_map;
}

/* ---- One file ---- */

static struct span segment_of(const struct dl_phdr_info *file, uint32_t type) {
    for (const Elf64_Phdr *segment = file->dlpi_phdr; segment < file->dlpi_phdr + file->dlpi_phnum; segment++)
        if (segment->p_type == type)
            return (struct span){file->dlpi_addr + segment->p_vaddr,
                                 file->dlpi_addr + segment->p_vaddr + segment->p_memsz};
    return (struct span){0};
}

static uintptr_t tag_value(const struct dl_phdr_info *file, int64_t wanted) {
    for (const Elf64_Dyn *tag = (const void *)segment_of(file, PT_DYNAMIC).start; tag && tag->d_tag != DT_NULL; tag++)
        if (tag->d_tag == wanted)
            return tag->d_un.d_val;
    return 0;
}

/* ld.so relocates these in place unless the section is read-only. */
static const void *tag_pointer(const struct dl_phdr_info *file, int64_t wanted) {
    uintptr_t address = tag_value(file, wanted);
    return (const void *)(address && address < file->dlpi_addr ? address + file->dlpi_addr : address);
}

/* ld.so protects only the whole pages of its read-only segment. */
static void write_slot(const struct dl_phdr_info *file, void **slot, void *function) {
    struct span relro = segment_of(file, PT_GNU_RELRO);
    uintptr_t page = align_down((uintptr_t)slot, PAGE);
    bool is_protected = page >= align_down(relro.start, PAGE) && page < align_down(relro.end, PAGE);
    if (is_protected && kernel(mprotect, page, PAGE, PROT_READ | PROT_WRITE))
        return;
    __atomic_store_n(slot, function, __ATOMIC_RELAXED);
    if (is_protected)
        kernel(mprotect, page, PAGE, PROT_READ);
}

static void rebind_slots(const struct dl_phdr_info *file, const Elf64_Rela *relocations, size_t first, size_t size,
                         uint32_t symbol, const struct stand_in *stand_in) {
    for (size_t i = first; i < size / sizeof *relocations; i++) {
        bool is_call = relocations[i].r_info == ELF64_R_INFO(symbol, R_X86_64_JUMP_SLOT);
        if (!is_call && relocations[i].r_info != ELF64_R_INFO(symbol, R_X86_64_GLOB_DAT))
            continue;
        void **slot = (void **)(file->dlpi_addr + relocations[i].r_offset);
        /* Until its first call, a lazy slot points into its own file. */
        if (*slot == stand_in->original || (is_call && file_at(*slot) == file_at(slot)))
            write_slot(file, slot, stand_in->function);
    }
}

/* Imports come before the symbols that a GNU hash table holds, so few of a large file's names are read. */
static int rebind_file(struct dl_phdr_info *file, size_t size, void *argument) {
    (void)size;
    struct job *job = argument;
    if (job->files_to_skip-- > 0)
        return 0;
    const Elf64_Sym *symbols = tag_pointer(file, DT_SYMTAB);
    const char *names = tag_pointer(file, DT_STRTAB);
    const uint32_t *hash = tag_pointer(file, tag_value(file, DT_GNU_HASH) ? DT_GNU_HASH : DT_HASH);
    if (!symbols || !names || !hash || file_at(symbols) == file_at(&visited_count))
        return 0;
    for (uint32_t i = 1; i < hash[1]; i++) {
        for (const struct stand_in *one = job->stand_ins; one < job->stand_ins + job->count; one++) {
            if (!one->original || symbols[i].st_shndx != SHN_UNDEF ||
                !text_equals(names + symbols[i].st_name, one->name))
                continue;
            rebind_slots(file, tag_pointer(file, DT_JMPREL), 0, tag_value(file, DT_PLTRELSZ), i, one);
            rebind_slots(file, tag_pointer(file, DT_RELA), tag_value(file, DT_RELACOUNT), tag_value(file, DT_RELASZ), i,
                         one);
        }
    }
    return 0;
}

/* ---- All files ---- */

/* New files join the end of the list. */
static int count_old_files(struct dl_phdr_info *file, size_t size, void *argument) {
    (void)size;
    struct job *job = argument;
    job->files_to_skip += 1 - (int64_t)(file->dlpi_adds - visited_count);
    visited_count = file->dlpi_adds;
    return 0;
}

void rebind_libc_imports(struct stand_in *stand_ins, size_t count) {
    const struct link_map *libc = file_at(gnu_get_libc_version), *runtime = file_at(&visited_count);
    if (!libc || (runtime && runtime->l_next == libc))
        return;
    for (struct stand_in *one = stand_ins; one < stand_ins + count; one++) {
        void *first = dlsym(RTLD_DEFAULT, one->name);
        one->original = file_at(first) == libc ? first : NULL;
    }
    struct job job = {stand_ins, count, 0};
    dl_iterate_phdr(count_old_files, &job);
    dl_iterate_phdr(rebind_file, &job);
}

#include "loader/program/mapped.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

static struct mapped_file describe(const struct dl_phdr_info *info) {
    struct mapped_file file = {.path = info->dlpi_name,
                               .bias = info->dlpi_addr,
                               .segments = info->dlpi_phdr,
                               .segment_count = info->dlpi_phnum,
                               .tls_module = info->dlpi_tls_modid,
                               .tls_block = info->dlpi_tls_data};
    const Elf64_Phdr *dynamic = mapped_segment(&file, PT_DYNAMIC);
    file.dynamic = dynamic ? (Elf64_Dyn *)(file.bias + dynamic->p_vaddr) : NULL;
    return file;
}

static int append_file(struct dl_phdr_info *info, size_t size, void *files) {
    (void)size;
    struct mapped_file file = describe(info);
    buffer_append(files, &file, sizeof file);
    return 0;
}

void mapped_list(struct buffer *files) {
    dl_iterate_phdr(append_file, files);
}

static int take_first(struct dl_phdr_info *info, size_t size, void *out) {
    (void)size;
    *(struct mapped_file *)out = describe(info);
    return 1;
}

struct mapped_file mapped_executable(void) {
    struct mapped_file file = {0};
    dl_iterate_phdr(take_first, &file);
    return file;
}

struct holder_search {
    const void *address;
    struct mapped_file found;
};

static int take_holder(struct dl_phdr_info *info, size_t size, void *argument) {
    (void)size;
    struct holder_search *search = argument;
    struct mapped_file file = describe(info);
    if (mapped_holds(&file, search->address))
        search->found = file;
    return search->found.dynamic != NULL;
}

struct mapped_file mapped_holding(const void *address) {
    struct holder_search search = {.address = address};
    dl_iterate_phdr(take_holder, &search);
    return search.found;
}

struct mapped_file *mapped_with_handle(const struct buffer *files, void *handle) {
    struct link_map *map;
    if (!handle || dlinfo(handle, RTLD_DI_LINKMAP, &map))
        return NULL;
    FOR_EACH (struct mapped_file, file, files)
        if (file->dynamic == map->l_ld)
            return file;
    return NULL;
}

const Elf64_Phdr *mapped_segment(const struct mapped_file *file, uint32_t type) {
    for (size_t i = 0; i < file->segment_count; i++)
        if (file->segments[i].p_type == type)
            return &file->segments[i];
    return NULL;
}

Elf64_Dyn *mapped_tag(const struct mapped_file *file, int64_t tag) {
    for (Elf64_Dyn *entry = file->dynamic; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry;
    return NULL;
}

uint64_t mapped_number(const struct mapped_file *file, int64_t tag) {
    const Elf64_Dyn *entry = mapped_tag(file, tag);
    return entry ? entry->d_un.d_val : 0;
}

/* ld.so adds the bias to some tags in place, unless the section is read-only. */
void *mapped_pointer(const struct mapped_file *file, int64_t tag) {
    uintptr_t address = mapped_number(file, tag);
    return (void *)(address && address < file->bias ? address + file->bias : address);
}

static const Elf64_Phdr *segment_at(const struct mapped_file *file, const void *address) {
    for (const Elf64_Phdr *segment = file->segments; segment < file->segments + file->segment_count; segment++)
        if (segment->p_type == PT_LOAD && (uintptr_t)address - file->bias - segment->p_vaddr < segment->p_memsz)
            return segment;
    return NULL;
}

bool mapped_holds(const struct mapped_file *file, const void *address) {
    return segment_at(file, address);
}

/* Only the last chain of a GNU hash table tells where the symbols end. */
uint32_t mapped_symbol_count(const struct mapped_file *file) {
    const uint32_t *header = mapped_pointer(file, DT_GNU_HASH);
    if (!header)
        return (header = mapped_pointer(file, DT_HASH)) ? header[1] : 0;
    const uint32_t *buckets = header + 4 + 2 * (size_t)header[2], *chains = buckets + header[0];
    uint32_t last = 0;
    for (const uint32_t *bucket = chains; !last && bucket > buckets;)
        last = *--bucket;
    if (!last)
        return header[1];
    while (!(chains[last - header[1]] & 1))
        last++;
    return last + 1;
}

/* ld.so protects only the whole pages of the segment. */
static bool protect_relro(const struct mapped_file *file, int protection) {
    const Elf64_Phdr *relro = mapped_segment(file, PT_GNU_RELRO);
    if (!relro)
        return true;
    uintptr_t page = (uintptr_t)getpagesize(), start = file->bias + relro->p_vaddr;
    uintptr_t first = align_down(start, page), end = align_down(start + relro->p_memsz, page);
    return !mprotect((void *)first, end - first, protection);
}

bool mapped_write(struct mapped_file *file, void *to, const void *bytes, size_t size) {
    const Elf64_Phdr *segment = segment_at(file, to);
    if (!segment || !(segment->p_flags & PF_W))
        return false;
    if (!file->is_unprotected && !(file->is_unprotected = protect_relro(file, PROT_READ | PROT_WRITE)))
        return false;
    memcpy(to, bytes, size);
    return true;
}

void mapped_protect(struct mapped_file *file) {
    if (file->is_unprotected)
        protect_relro(file, PROT_READ);
    file->is_unprotected = false;
}

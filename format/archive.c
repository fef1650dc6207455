#include "format/archive.h"

#include "base/error.h"

#include <ar.h>
#include <errno.h>
#include <libelf.h>
#include <stdlib.h>
#include <string.h>

#define THIN_MAGIC "!<thin>\n"

bool archive_has_magic(const void *bytes, size_t size) {
    return size >= SARMAG && (!memcmp(bytes, ARMAG, SARMAG) || !memcmp(bytes, THIN_MAGIC, SARMAG));
}

static int damaged(const struct archive *archive) {
    return fail(THAW_EFORMAT, "%s: the archive is cut short or damaged; make it again", archive->file);
}

/* libelf's own error codes are private, so errno, cleared before the call, must tell the two apart. */
static int libelf_failure(const struct archive *archive) {
    return errno == ENOMEM ? fail_out_of_memory() : damaged(archive);
}

static int read_index(struct archive *archive) {
    size_t count = 0;
    const Elf_Arsym *symbols = elf_getarsym(archive->elf, &count);
    if (!symbols && errno == ENOMEM)
        return fail_out_of_memory();
    if (!symbols && archive->size > SARMAG)
        return fail(THAW_EFORMAT, "%s: the archive has no usable index; run ranlib on it", archive->file);
    for (size_t i = 0; symbols && i < count && symbols[i].as_name; i++) {
        const char *name = symbols[i].as_name, *end = (const char *)archive->bytes + archive->size;
        bool is_in_file = name >= (const char *)archive->bytes && name < end;
        if (symbols[i].as_off >= archive->size || !is_in_file || !memchr(name, 0, (size_t)(end - name)))
            return damaged(archive);
        name_map_add(&archive->members, name, strlen(name), (uint32_t)symbols[i].as_off);
    }
    archive->taken = calloc(archive->size / sizeof(struct ar_hdr) + 1, 1);
    return archive->members.failed || !archive->taken ? fail_out_of_memory() : 0;
}

int archive_open(const char *file, const void *bytes, size_t size, struct archive *out) {
    if (!memcmp(bytes, THIN_MAGIC, SARMAG))
        return fail(THAW_EUNSUPPORTED, "%s: a thin archive; name its objects, or make it without ar's T flag", file);
    elf_version(EV_CURRENT);
    errno = 0;
    struct archive archive = {.file = file, .bytes = bytes, .size = size, .elf = elf_memory((char *)bytes, size)};
    int status = archive.elf ? read_index(&archive) : libelf_failure(&archive);
    if (status)
        archive_close(&archive);
    else
        *out = archive;
    return status;
}

void archive_close(struct archive *archive) {
    elf_end(archive->member);
    elf_end(archive->elf);
    name_map_free(&archive->members);
    free(archive->taken);
    *archive = (struct archive){0};
}

int archive_take(struct archive *archive, const char *symbol, struct archive_member *out) {
    *out = (struct archive_member){0};
    uint32_t offset = name_map_find(&archive->members, symbol, strlen(symbol));
    if (offset == NAME_ABSENT || archive->taken[offset / sizeof(struct ar_hdr)])
        return 0;
    archive->taken[offset / sizeof(struct ar_hdr)] = true;
    elf_end(archive->member);
    errno = 0;
    archive->member = elf_rand(archive->elf, offset) == offset ? elf_begin(-1, ELF_C_READ_MMAP, archive->elf) : NULL;
    const Elf_Arhdr *header = archive->member ? elf_getarhdr(archive->member) : NULL;
    size_t start = offset + sizeof(struct ar_hdr);
    if (header && start <= archive->size && (uint64_t)header->ar_size <= archive->size - start)
        *out = (struct archive_member){header->ar_name, archive->bytes + start, (size_t)header->ar_size};
    return out->bytes ? 0 : libelf_failure(archive);
}

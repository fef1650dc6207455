/* Finds a linked module's debug information where gdb does: in its file, or in one that its build id or link names. */
#include "debug/dwarf.h"

#include "format/limits.h"
#include "format/linked_file.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#define DEBUG_FOLDER "/usr/lib/debug"

static void close_image(struct image *image) {
    munmap(image->bytes, image->size);
}

static bool open_image(const char *path, struct image *out) {
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    if (file < 0)
        return false;
    void *bytes =
        fstat(file, &status) ? MAP_FAILED : mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    if (bytes == MAP_FAILED)
        return false;
    if (!image_open_debug_file(path, bytes, (size_t)status.st_size, out))
        return true;
    munmap(bytes, (size_t)status.st_size);
    return false;
}

static struct reader contents_of(const struct image *image, const char *name) {
    const Elf64_Shdr *section = image_section(image, name);
    return section ? reader_over(image->bytes + section->sh_offset, section_file_size(section)) : reader_over(NULL, 0);
}

static bool read_section(const struct image *image, const char *name, struct buffer *out) {
    struct reader contents = contents_of(image, name);
    if (!reader_left(&contents) || !(image_section(image, name)->sh_flags & SHF_COMPRESSED)) {
        buffer_append(out, contents.at, reader_left(&contents));
        return !out->failed;
    }
    const uint8_t *header = read_bytes(&contents, sizeof(Elf64_Chdr));
    if (!header || load32(header + offsetof(Elf64_Chdr, ch_type)) != ELFCOMPRESS_ZLIB)
        return false;
    uLongf size = load64(header + offsetof(Elf64_Chdr, ch_size));
    return size < UINT32_MAX && size / BEST_DEFLATE_RATIO <= reader_left(&contents) && buffer_extend(out, size) &&
           uncompress(out->bytes, &size, contents.at, reader_left(&contents)) == Z_OK;
}

static bool read_sections(const struct image *image, struct dwarf *out) {
    bool is_whole = true;
    for (enum dwarf_section i = 0; is_whole && i < DWARF_SECTION_COUNT; i++)
        is_whole = read_section(image, dwarf_section_name(i), &out->sections[i]);
    if (is_whole && out->sections[DWARF_info].size)
        return true;
    dwarf_free(out);
    return false;
}

/* Empty if it has none. */
static struct reader build_id_of(const struct image *image) {
    struct reader note = contents_of(image, ".note.gnu.build-id");
    read_bytes(&note, sizeof(Elf64_Nhdr) + sizeof "GNU");
    return note;
}

/* A link is a name, padding to four bytes, and the other file's checksum. */
static bool are_same_build(const struct image *module, const struct image *other) {
    struct reader a = build_id_of(module), b = build_id_of(other), link = contents_of(module, ".gnu_debuglink");
    if (reader_left(&a))
        return reader_left(&a) == reader_left(&b) && !memcmp(a.at, b.at, reader_left(&a));
    read_bytes(&link, 3 - strlen(read_string(&link)) % 4);
    return read32(&link) == crc32_z(0, other->bytes, other->size);
}

/* Empties `path`. */
static bool read_separate_file(const struct image *module, struct buffer *path, struct dwarf *out) {
    struct image image;
    bool found = false;
    if (!path->failed && open_image((const char *)path->bytes, &image)) {
        found = are_same_build(module, &image) && read_sections(&image, out);
        close_image(&image);
    }
    buffer_free(path);
    return found;
}

static bool read_by_build_id(const struct image *module, struct dwarf *out) {
    struct reader id = build_id_of(module);
    struct buffer path = {0};
    buffer_printf(&path, DEBUG_FOLDER "/.build-id/%02x/", read8(&id));
    while (reader_left(&id))
        buffer_printf(&path, "%02x", read8(&id));
    buffer_printf(&path, ".debug");
    return read_separate_file(module, &path, out);
}

static bool read_by_link(const struct image *module, struct dwarf *out) {
    static const char *const places[][2] = {{"", ""}, {"", "/.debug"}, {DEBUG_FOLDER, ""}};
    struct reader link = contents_of(module, ".gnu_debuglink");
    const char *name = read_string(&link);
    char *file = *name ? realpath(module->file, NULL) : NULL;
    bool found = false;
    for (size_t i = 0; file && !found && i < COUNT_OF(places); i++) {
        struct buffer path = {0};
        buffer_printf(&path, "%s%.*s%s/%s", places[i][0], (int)(strrchr(file, '/') - file), file, places[i][1], name);
        found = read_separate_file(module, &path, out);
    }
    free(file);
    return found;
}

bool dwarf_read_file(const char *path, const struct linked_header *header, struct dwarf *out,
                     uint64_t *header_address) {
    struct image module;
    if (!open_image(path, &module))
        return false;
    struct reader in_file = contents_of(&module, MODULE_HEADER);
    read_bytes(&in_file, offsetof(struct linked_header, checksum));
    bool found = read32(&in_file) == header->checksum && !in_file.failed &&
                 (read_sections(&module, out) || read_by_build_id(&module, out) || read_by_link(&module, out));
    if (found)
        *header_address = image_section(&module, MODULE_HEADER)->sh_addr;
    close_image(&module);
    return found;
}

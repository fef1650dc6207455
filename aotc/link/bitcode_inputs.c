/* Every link comes through here, so files are mapped, and little more than their headers is read. */
#include "aotc/link/bitcode_inputs.h"

#include "aotc/compile.h"
#include "aotc/link/linkers.h"
#include "base/error.h"
#include "base/strings.h"
#include "format/object.h"
#include "format/slim_object.h"

#include <ar.h>
#include <fcntl.h>
#include <libelf.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define THIN_MAGIC "!<thin>\n"

/* ---- Libraries ---- */

static bool exists_in(const char *folder, const char *prefix, const char *name, const char *suffix, char *path) {
    return snprintf(path, PATH_MAX, "%s/%s%s%s", folder, prefix, name, suffix) < PATH_MAX && !access(path, F_OK);
}

static bool has_library(const char *folder, const struct link_argument *library, bool wants_archive, char *path) {
    if (library->value[0] == ':')
        return exists_in(folder, "", library->value + 1, "", path);
    return (!wants_archive && exists_in(folder, "lib", library->value, ".so", path)) ||
           exists_in(folder, "lib", library->value, ".a", path);
}

/* `path` has room for PATH_MAX bytes. */
static bool find_library(const struct link_arguments *arguments, const struct link_argument *library, char *path) {
    /* Of GNU ld's own folders, those that clang does not name. */
    static const char *const defaults[] = {"/usr/local/lib/x86_64-linux-gnu", "/usr/local/lib64", "/usr/local/lib"};
    bool wants_archive = library->wants_archive || arguments->makes_no_module;
    FOR_EACH (const struct link_argument, folder, &arguments->list)
        if (folder->role == ROLE_SEARCH_FOLDER && folder->value &&
            has_library(folder->value, library, wants_archive, path))
            return true;
    for (size_t i = 0; i < COUNT_OF(defaults) && kind_of_linker(arguments->linker) == LINKER_GNU; i++)
        if (has_library(defaults[i], library, wants_archive, path))
            return true;
    return false;
}

/* ---- Files ---- */

/* Empty unless it is a regular file that can be read. Opening a pipe could block, or take what the linker needs. */
static struct reader map_file(struct bitcode_input *input, const char *path) {
    struct stat file;
    int descriptor = stat(path, &file) || !S_ISREG(file.st_mode) ? -1 : open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return (struct reader){0};
    void *bytes = mmap(NULL, (size_t)file.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    close(descriptor);
    if (bytes == MAP_FAILED)
        return (struct reader){0};
    struct reader contents = reader_over(bytes, (size_t)file.st_size);
    buffer_append(&input->mappings, &contents, sizeof contents);
    return contents;
}

static struct reader find_fat_section(struct reader object) {
    struct reader found = {0};
    size_t size = reader_left(&object), names;
    if (!memmem(object.at, size, LTO_SECTION, sizeof LTO_SECTION))
        return found;
    /* libelf may write to its memory, and needs it aligned. */
    struct buffer copy = {0};
    buffer_append(&copy, object.at, size);
    elf_version(EV_CURRENT);
    Elf *elf = copy.failed ? NULL : elf_memory((char *)copy.bytes, size);
    for (Elf_Scn *section = NULL; elf && !elf_getshdrstrndx(elf, &names) && (section = elf_nextscn(elf, section));) {
        const Elf64_Shdr *header = elf64_getshdr(section);
        const char *name = header ? elf_strptr(elf, names, header->sh_name) : NULL;
        if (name && same_text(name, LTO_SECTION) && header->sh_offset <= size &&
            header->sh_size <= size - header->sh_offset)
            found = reader_over(object.at + header->sh_offset, header->sh_size);
    }
    elf_end(elf);
    buffer_free(&copy);
    return found;
}

static bool is_relocatable(struct reader file) {
    return object_has_magic(file.at, reader_left(&file)) && reader_left(&file) >= sizeof(Elf64_Ehdr) &&
           file.at[offsetof(Elf64_Ehdr, e_type)] == ET_REL;
}

/* Leaves out what is neither bitcode nor an object. */
static void add_member(struct bitcode_input *input, bool takes_fat, struct reader name, struct reader contents) {
    struct member member = {name, contents, .bitcode = unwrap_bitcode(contents.at, reader_left(&contents))};
    bool is_object = is_relocatable(member.bitcode);
    if (is_object && takes_fat)
        member.bitcode = find_fat_section(member.bitcode);
    size_t size = reader_left(&member.bitcode);
    if (bitcode_has_magic(member.bitcode.at, size))
        member.is_prepared = memmem(member.bitcode.at, size, PREPARED_MARK, strlen(PREPARED_MARK));
    else
        member.bitcode = (struct reader){0};
    if (is_object || member.bitcode.at)
        buffer_append(&input->members, &member, sizeof member);
}

/* ---- Archives. libelf cannot read thin ones, whose members are files beside them. ---- */

static size_t read_decimal(const char *field, size_t size) {
    size_t number = 0;
    for (size_t i = 0; i < size && field[i] >= '0' && field[i] <= '9'; i++)
        number = number * 10 + (size_t)(field[i] - '0');
    return number;
}

/* A short name is `NAME/`. A long one is `/OFFSET`, and lies in the table as `NAME/` and a newline. */
static struct reader member_name(const struct ar_hdr *header, struct reader long_names) {
    struct reader name = reader_over(header->ar_name, sizeof header->ar_name);
    bool is_long = header->ar_name[0] == '/';
    if (is_long) {
        read_bytes(&long_names, read_decimal(header->ar_name + 1, sizeof header->ar_name - 1));
        name = long_names;
    }
    const uint8_t *end = reader_left(&name) ? memchr(name.at, is_long ? '\n' : '/', reader_left(&name)) : NULL;
    return end && end > name.at ? reader_over(name.at, (size_t)(end - name.at) - is_long) : reader_over("member", 6);
}

static struct reader map_thin_member(struct bitcode_input *input, struct reader name) {
    char path[PATH_MAX];
    int folder_length = *name.at == '/' ? 0 : (int)(basename(input->path) - input->path);
    snprintf(path, sizeof path, "%.*s%.*s", folder_length, input->path, (int)reader_left(&name), (const char *)name.at);
    return map_file(input, path);
}

/* False if it is cut, or a member is missing. */
static bool read_archive(struct bitcode_input *input, bool takes_fat, struct reader rest) {
    bool is_thin = !memcmp(read_bytes(&rest, SARMAG), THIN_MAGIC, SARMAG);
    struct reader long_names = {0};
    while (reader_left(&rest)) {
        const struct ar_hdr *header = (const struct ar_hdr *)read_bytes(&rest, sizeof *header);
        if (!header)
            return false;
        size_t size = read_decimal(header->ar_size, sizeof header->ar_size);
        bool is_table = header->ar_name[0] == '/' && (header->ar_name[1] < '0' || header->ar_name[1] > '9');
        struct reader name = member_name(header, long_names), contents;
        if (is_thin && !is_table) {
            contents = map_thin_member(input, name);
        } else {
            const uint8_t *bytes = read_bytes(&rest, size);
            contents = bytes ? reader_over(bytes, size) : (struct reader){0};
            read_bytes(&rest, reader_left(&rest) ? size % 2 : 0);
        }
        if (!contents.at && size)
            return false;
        if (!is_table)
            add_member(input, takes_fat, name, contents);
        else if (header->ar_name[1] == '/')
            long_names = contents;
    }
    return true;
}

/* ---- The whole ---- */

static bool holds_bitcode(struct bitcode_input *input, bool takes_fat) {
    struct reader file = map_file(input, input->path);
    input->is_archive =
        reader_left(&file) >= SARMAG && (!memcmp(file.at, ARMAG, SARMAG) || !memcmp(file.at, THIN_MAGIC, SARMAG));
    if (!input->is_archive)
        add_member(input, takes_fat, reader_over(input->path, strlen(input->path)), file);
    else if (!read_archive(input, takes_fat, file))
        return false;
    FOR_EACH (const struct member, member, &input->members)
        if (member->bitcode.at)
            return true;
    return false;
}

static void free_input(struct bitcode_input *input) {
    FOR_EACH (const struct reader, mapping, &input->mappings)
        munmap((void *)mapping->at, reader_left(mapping));
    buffer_free(&input->mappings);
    buffer_free(&input->members);
    free(input->path);
}

int find_bitcode_inputs(struct link_arguments *arguments, bool takes_fat, struct buffer *inputs) {
    FOR_EACH (struct link_argument, argument, &arguments->list) {
        char library[PATH_MAX];
        bool is_library = argument->role == ROLE_LIBRARY && argument->value;
        if (is_library ? !find_library(arguments, argument, library) : argument->role != ROLE_INPUT)
            continue;
        struct bitcode_input input = {argument, .path = strdup(is_library ? library : argument->value)};
        bool is_wanted = input.path && holds_bitcode(&input, takes_fat);
        inputs->failed |= !input.path || input.members.failed || input.mappings.failed;
        if (is_wanted)
            buffer_append(inputs, &input, sizeof input);
        if (!is_wanted || inputs->failed)
            free_input(&input);
    }
    return inputs->failed ? fail_out_of_memory() : 0;
}

void free_bitcode_inputs(struct buffer *inputs) {
    FOR_EACH (struct bitcode_input, input, inputs)
        free_input(input);
    buffer_free(inputs);
}

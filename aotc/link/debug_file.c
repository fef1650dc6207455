#include "aotc/link/debug_file.h"

#include "base/error.h"
#include "base/file.h"
#include "base/strings.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#define LINK_SECTION ".gnu_debuglink"
#define DEBUG_FOLDER "/usr/lib/debug"

static const char *text_of(const struct buffer *buffer) {
    return buffer->size ? (const char *)buffer->bytes : "";
}

/* With the last slash. */
static int folder_length(const char *path) {
    return (int)(basename(path) - path);
}

static bool are_same_file(const char *path, const char *other) {
    struct stat a, b;
    return !stat(path, &a) && !stat(other, &b) && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

static uint32_t checksum_of(const struct buffer *file) {
    return (uint32_t)crc32_z(0, file->bytes, file->size);
}

static void append_path_by_id(struct buffer *path, const char *tree, struct contents id) {
    buffer_printf(path, "%s/.build-id/", tree);
    for (size_t i = 0; i < id.size; i++)
        buffer_printf(path, i ? "%02x" : "%02x/", id.bytes[i]);
    buffer_printf(path, ".debug");
}

/* False unless it is a regular file with the sections of a module. `image` borrows `contents`. */
static bool read_image(const char *path, struct buffer *contents, struct image *image) {
    struct stat status;
    return !stat(path, &status) && S_ISREG(status.st_mode) && !file_read(path, contents) &&
           !image_open_debug_file(path, contents->bytes, contents->size, image) && image_section(image, MODULE_HEADER);
}

/* ---- Finding ---- */

struct search {
    struct debug_file *file;
    const struct linked_module *module;
    struct contents ids[2]; /* the module's, and the one that it was linked with: either file can follow the moves */
    uint32_t checksum;      /* in the link */
    bool failed;
};

static bool is_same_id(struct contents a, struct contents b) {
    return a.size && a.size == b.size && !memcmp(a.bytes, b.bytes, a.size);
}

static bool has_linked_layout(const struct linked_module *module, const struct image *image) {
    const Elf64_Shdr *bodies = bodies_section(image);
    return bodies && bodies->sh_addr <= module->anchor + (uint64_t)module->methods[0].fact.code;
}

static bool has_present_layout(const struct linked_module *module, const struct image *image) {
    const Elf64_Shdr *store = image_section(image, MODULE_STORE);
    return store && store->sh_addr == module_address(module, module->header.store) &&
           store->sh_size == module->header.store.size;
}

/* An ID alone is not enough, since packing once left it as it was. */
static bool matches(const struct search *search, const struct image *image) {
    if (!search->ids[0].size)
        return search->file->link.size && search->checksum == checksum_of(&search->file->contents);
    return (is_same_id(search->ids[0], image_build_id(image)) && has_present_layout(search->module, image)) ||
           (is_same_id(search->ids[1], image_build_id(image)) && has_linked_layout(search->module, image));
}

/* Keeps the file's path and contents only if it matches. */
static bool try_path(struct search *search) {
    struct debug_file *file = search->file;
    struct image image;
    const char *path = text_of(&file->path);
    if (!are_same_file(path, file->module) && read_image(path, &file->contents, &image) && matches(search, &image))
        return true;
    search->failed |= file->path.failed || file->contents.failed;
    buffer_free(&file->path);
    buffer_free(&file->contents);
    return false;
}

#define TRY_PATH(search, ...) (buffer_printf(&(search)->file->path, __VA_ARGS__), try_path(search))

/* The tree's path is the start of `root`, and then `rest`. */
static bool try_tree(struct search *search, const char *root, int root_length, const char *rest) {
    struct debug_file *file = search->file;
    buffer_printf(&file->tree, "%.*s%s", root_length, root, rest);
    for (size_t i = 0; i < COUNT_OF(search->ids) && search->ids[i].size; i++) {
        append_path_by_id(&file->path, text_of(&file->tree), search->ids[i]);
        if (try_path(search))
            return true;
    }
    search->failed |= file->tree.failed;
    buffer_free(&file->tree);
    return false;
}

static bool try_given(struct search *search) {
    const char *given = search->file->given;
    return TRY_PATH(search, "%s", given) || try_tree(search, "", 0, given) ||
           try_tree(search, given, (int)strlen(given), DEBUG_FOLDER) ||
           TRY_PATH(search, "%s/%s", given, text_of(&search->file->link));
}

/* Any folder above the module may be the root of a staged or unpacked package. */
static bool try_usual_places(struct search *search, const char *module) {
    const char *link = text_of(&search->file->link);
    int folder = folder_length(module);
    if (TRY_PATH(search, "%.*s%s", folder, module, link) || TRY_PATH(search, "%.*s.debug/%s", folder, module, link) ||
        TRY_PATH(search, "%s.debug", module))
        return true;
    for (int root = folder; root--;)
        if (module[root] == '/' &&
            (try_tree(search, module, root, DEBUG_FOLDER) ||
             TRY_PATH(search, "%.*s" DEBUG_FOLDER "%.*s%s", root, module, folder - root, module + root, link)))
            return true;
    return false;
}

/* A link is a name, padding to four bytes, and the other file's checksum. */
static void read_link(struct search *search, const struct image *image) {
    struct contents section = section_contents(image, image_section(image, LINK_SECTION));
    struct reader link = reader_over(section.bytes, section.size);
    const char *name = read_string(&link);
    read_bytes(&link, 3 - strlen(name) % 4);
    search->checksum = read32(&link);
    buffer_printf(&search->file->link, "%s", basename(name));
}

int debug_file_find(struct debug_file *file, const struct linked_module *module) {
    struct search search = {file, module, .ids = {image_build_id(&module->image), linked_build_id(module)}};
    read_link(&search, &module->image);
    char *resolved = realpath(file->module, NULL);
    search.failed = file->link.failed || (!resolved && errno == ENOMEM);
    bool found = file->given ? try_given(&search) : resolved && try_usual_places(&search, resolved);
    free(resolved);
    if (search.failed)
        return fail_out_of_memory();
    if (file->given && !found)
        return fail(THAW_EINVAL, "%s: no debug file of %s is there; name one that was split from this very build",
                    file->given, file->module);
    return 0;
}

/* ---- Choosing the new file's place ---- */

/* `cp a b` leaves b with a link to a.debug. */
static bool is_of_another_module(const struct debug_file *file) {
    const char *name = basename(text_of(&file->path)), *dot = strrchr(name, '.');
    struct buffer path = {0};
    buffer_printf(&path, "%.*s%.*s", folder_length(file->module), file->module, dot ? (int)(dot - name) : 0, name);
    bool found = dot && dot != name && !access(text_of(&path), F_OK) && !are_same_file(text_of(&path), file->module);
    buffer_free(&path);
    return found;
}

static bool can_write_beside(const char *path) {
    struct buffer folder = {0};
    buffer_printf(&folder, "%.*s.", folder_length(path), path);
    bool can = !access(text_of(&folder), W_OK);
    buffer_free(&folder);
    return can;
}

static int make_folder_of(const char *path) {
    struct buffer folder = {0};
    buffer_printf(&folder, "%.*s", folder_length(path), path);
    int error = folder.failed ? ENOMEM : mkdir(text_of(&folder), 0777) && errno != EEXIST ? errno : 0;
    buffer_free(&folder);
    return error ? output_failure(&(struct output){.path = path}, error) : 0;
}

/* Leaves `new_path` empty if the module goes to a device or a pipe, beside which nothing can lie. */
static int choose_path(struct debug_file *file, struct contents id) {
    const char *old = text_of(&file->path);
    bool is_in_place = are_same_file(file->module, file->output);
    struct stat output;
    if (!stat(file->output, &output) && !S_ISREG(output.st_mode))
        return 0;
    file->needs_link = file->link.size || file->given || !is_in_place || !can_write_beside(old);
    if (file->tree.size && (is_in_place || file->given) && can_write_beside(old)) {
        append_path_by_id(&file->new_path, text_of(&file->tree), id);
        return file->new_path.failed ? fail_out_of_memory() : make_folder_of(text_of(&file->new_path));
    }
    if (is_in_place && !is_of_another_module(file) && can_write_beside(old)) {
        buffer_printf(&file->new_path, "%s", old);
    } else {
        char *resolved = realpath(file->output, NULL);
        buffer_printf(&file->new_path, "%s.debug", resolved ? resolved : file->output);
        free(resolved);
    }
    return file->new_path.failed ? fail_out_of_memory() : 0;
}

/* ---- Writing ---- */

/* A debug file may be a whole copy of the module, from before it was stripped. */
static int convert(struct debug_file *file, struct pack_result *packed, struct profile *keep, struct buffer *out) {
    const char *path = text_of(&file->path);
    struct image image, model;
    int status = image_open_debug_file(path, file->contents.bytes, file->contents.size, &image);
    if (status || (status = image_open(file->output, packed->file.bytes, packed->file.size, &model)))
        return status;
    if (!section_contents(&image, image_section(&image, MODULE_HEADER)).size)
        return follow_bodies(&image, &model, &packed->change, out);
    struct linked_module module = {0};
    struct pack_result result = {0};
    if (!(status = module_open(path, image.bytes, image.size, &module)))
        status = pack_module(&module, &(struct pack_options){.keep = keep}, &result);
    *out = result.file;
    result.file = (struct buffer){0};
    pack_result_free(&result);
    module_close(&module);
    return status;
}

/* Whatever has the new file's name stays, under a name that ends in its checksum. */
static int set_aside(struct debug_file *file, const struct buffer *contents) {
    const char *path = text_of(&file->new_path);
    struct buffer old = {0}, backup = {0};
    struct stat status;
    if (stat(path, &status) || !S_ISREG(status.st_mode))
        return 0;
    int failure = file_read(path, &old);
    file->was_there = !failure && old.size == contents->size && !memcmp(old.bytes, contents->bytes, old.size);
    buffer_printf(&backup, "%s.%08x", path, checksum_of(&old));
    buffer_free(&old);
    if (!failure && !file->was_there && (backup.failed || rename(path, text_of(&backup))))
        failure = output_failure(&(struct output){.path = path}, backup.failed ? ENOMEM : errno);
    if (failure || file->was_there)
        buffer_free(&backup);
    file->backup_path = backup;
    return failure;
}

/* `debug` is NULL to remove the link. */
static int link_module(const struct debug_file *file, const struct buffer *packed, const struct buffer *debug,
                       struct buffer *out) {
    struct image image;
    struct section_editor editor = {0};
    int status = image_open(file->output, packed->bytes, packed->size, &image);
    if (!status && !(status = editor_open(&image, &editor))) {
        const Elf64_Shdr *section = image_section(&image, LINK_SECTION);
        if (debug) {
            struct buffer *link = section ? editor_replace(&editor, section) : editor_add(&editor, LINK_SECTION, 4);
            buffer_append_string(link, basename(text_of(&file->new_path)));
            pad_to(link, 4);
            buffer_append32(link, checksum_of(debug));
        } else {
            editor_drop(&editor, section);
        }
        status = editor_write(&editor, out);
    }
    editor_close(&editor);
    return status;
}

int debug_file_write(struct debug_file *file, struct pack_result *packed, struct profile *keep, struct buffer *module) {
    const struct buffer *id = &packed->change.build_id;
    int status = file->path.size ? choose_path(file, (struct contents){id->bytes, id->size}) : 0;
    if (status || !file->new_path.size)
        return status ? status : link_module(file, &packed->file, NULL, module);
    struct buffer contents = {0};
    struct stat old;
    mode_t mode = stat(text_of(&file->path), &old) ? 0600 : old.st_mode & 0777;
    status = convert(file, packed, keep, &contents);
    if (!status)
        status = link_module(file, &packed->file, file->needs_link ? &contents : NULL, module);
    if (!status)
        status = set_aside(file, &contents);
    if (!status && !file->was_there &&
        (status = file_write(text_of(&file->new_path), mode, contents.bytes, contents.size)) && file->backup_path.size)
        debug_file_withdraw(file);
    buffer_free(&contents);
    return status;
}

void debug_file_withdraw(const struct debug_file *file) {
    if (file->backup_path.size)
        rename(text_of(&file->backup_path), text_of(&file->new_path));
    else if (file->new_path.size && !file->was_there)
        unlink(text_of(&file->new_path));
}

void debug_file_report(const struct debug_file *file, const struct layout_change *change) {
    if (file->new_path.size)
        fprintf(stderr, "%s: its debug file is now %s%s%s\n", file->output, text_of(&file->new_path),
                file->backup_path.size ? ", and the earlier one " : "", text_of(&file->backup_path));
    else if (file->link.size && !file->path.size)
        fprintf(stderr,
                "thaw: warning: %s: its debug file %s was not found, and no longer matches; "
                "to get one that does, pack again with --debug\n",
                file->module, text_of(&file->link));
    if (change->warning)
        fprintf(stderr, "thaw: warning: %s: %s\n", file->output, change->warning);
}

void debug_file_free(struct debug_file *file) {
    struct buffer *buffers[] = {&file->link, &file->path,     &file->contents,
                                &file->tree, &file->new_path, &file->backup_path};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_free(buffers[i]);
}

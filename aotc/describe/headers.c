#include "aotc/describe/headers.h"

#include "base/error.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/scratch_file.h"
#include "base/strings.h"
#include "format/fingerprint.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>

static const char system_headers[] = "/usr/include/* /usr/lib/* /usr/bin/*";

/* What a command's words say about dependencies. */
struct wishes {
    const char *list;   /* the user's dependency file, or NULL */
    const char *folder; /* of -working-directory, or "." */
    bool maps_paths, is_preprocessed;
};

struct listing {
    struct wishes wishes;
    struct scratch_file file;
    char *working_folder; /* resolved; NULL if it is gone */
    struct stat source;
    struct timespec start;
};

/* ---- Asking clang for the list ---- */

static struct wishes read_wishes(const struct command *clang) {
    struct wishes wishes = {.folder = "."};
    const char *named = NULL, *previous = "";
    bool is_wanted = false;
    for (size_t i = 1; i < command_count(clang); i++) {
        const char *word = command_word(clang, i);
        if (is_one_of(word, "-Xclang -Xpreprocessor"))
            continue;
        if (is_one_of(previous, "-MF -dependency-file"))
            named = word;
        else if (starts_with(word, "-MF") && word[strlen("-MF")])
            named = word + strlen("-MF");
        else if (is_one_of(word, "-Wp,-MD,* -Wp,-MMD,*"))
            named = strrchr(word, ',') + 1;
        else if (same_text(previous, "-working-directory") || starts_with(word, "-working-directory="))
            wishes.folder = *word == '-' ? strchr(word, '=') + 1 : word;
        is_wanted |= is_one_of(word, "-MD -MMD -Wp,-MD,* -Wp,-MMD,* -dependency-file");
        wishes.maps_paths |= is_one_of(word, "-ffile-prefix-map=* -fdebug-prefix-map=*");
        wishes.is_preprocessed |= ends_with(word, "cpp-output");
        previous = word;
    }
    wishes.list = is_wanted ? named : NULL;
    return wishes;
}

/* clang writes only one list, and the last flag says where. The user's flags still say what is in it. */
static void ask_for_list(struct command *clang, const struct listing *listing) {
    const char *escape = same_text(command_word(clang, 1), "-cc1") ? "" : "-Xclang";
    const char *const flags[] = {"-dependency-file", listing->file.path, "-MT", "headers", "-sys-header-deps"};
    for (size_t i = 0; i < (listing->wishes.list ? 2 : COUNT_OF(flags)); i++) {
        command_add_quoted(clang, escape);
        command_add(clang, flags[i]);
    }
}

static int pass_list_on(const char *path, const struct buffer *list) {
    if (!same_text(path, "-"))
        return file_write(path, 0666, list->bytes, list->size);
    return fwrite(list->bytes, 1, list->size, stdout) == list->size && !fflush(stdout)
               ? 0
               : fail(THAW_EIO, "standard output: cannot write it: %m; write to a file");
}

/* ---- Reading it ---- */

/* Reads one prerequisite of a rule, as make or NMake quotes it. Returns false at the rule's end. */
static bool read_prerequisite(const char **rule, struct buffer *path) {
    const char *at = *rule;
    while (*at == ' ' || starts_with(at, "\\\n"))
        at += *at == ' ' ? 1 : 2;
    const char *closing = *at == '"' ? strchr(at + 1, '"') : NULL;
    path->size = 0;
    if (closing) {
        buffer_append(path, at + 1, (size_t)(closing - at - 1));
        at = closing + 1;
    }
    for (; *at && *at != ' ' && *at != '\n'; at++) {
        at += starts_with(at, "\\ ") || starts_with(at, "\\#") || starts_with(at, "$$");
        buffer_append(path, at, 1);
    }
    *rule = at;
    return path->size && !path->failed;
}

/*
 * Names the two folders above a header, which may tell it from another of its name. The working folder and those above
 * it count as unknown, so that it does not matter where the project lies. With a prefix map, whose user wants the same
 * bytes from any place, so do all the folders outside it.
 */
static void name_folders(const struct listing *listing, char *path, struct included_file *header) {
    const char *here = listing->working_folder;
    if (!here || (listing->wishes.maps_paths && !(starts_with(path, here) && path[strlen(here)] == '/')))
        return;
    *strrchr(path, '/') = 0;
    for (size_t i = 0; i < COUNT_OF(header->folders); i++) {
        if (starts_with(here, path) && (here[strlen(path)] == '/' || !here[strlen(path)]))
            return;
        char *slash = strrchr(path, '/');
        header->folders[i] = (uint16_t)(hash_bytes(0, slash, strlen(slash)) % UINT16_MAX + 1);
        *slash = 0;
    }
}

static bool is_before(struct timespec one, struct timespec other) {
    return one.tv_sec != other.tv_sec ? one.tv_sec < other.tv_sec : one.tv_nsec < other.tv_nsec;
}

/* clang may have read an earlier version of a header that changed while it ran, so that gets a checksum of its own. */
static int take_checksum(const struct listing *listing, const char *path, uint32_t *out) {
    struct buffer text = {0};
    struct stat file;
    struct timespec now;
    int status = file_read(path, &text);
    bool is_doubtful = stat(path, &file) || clock_gettime(CLOCK_REALTIME, &now) ||
                       (is_before(listing->start, file.st_mtim) && is_before(file.st_mtim, now));
    *out = (uint32_t)hash_bytes(is_doubtful, text.bytes, text.size);
    buffer_free(&text);
    return status;
}

/* A precompiled header is left out, since the list has the headers that went into it. */
static int record_header(const struct listing *listing, const char *listed, struct buffer *fingerprints) {
    const char *name = basename(listed), *suffix = strrchr(name, '.');
    char path[2 * PATH_MAX], resolved[PATH_MAX];
    struct stat file;
    snprintf(path, sizeof path, "%s/%s", *listed == '/' ? "" : listing->wishes.folder, listed);
    if (is_one_of(listed, system_headers) || (suffix && is_one_of(suffix, ".pch .gch .pcm")) || stat(path, &file) ||
        !S_ISREG(file.st_mode) || (file.st_ino == listing->source.st_ino && file.st_dev == listing->source.st_dev))
        return 0;
    struct included_file header = {.pair.key = included_file_key(name), .name = name};
    int status = take_checksum(listing, path, &header.pair.value);
    if (realpath(path, resolved))
        name_folders(listing, resolved, &header);
    included_file_write(fingerprints, &header);
    return status;
}

static int record_headers(const struct listing *listing, const char *list, struct buffer *fingerprints) {
    struct buffer path = {0};
    const char *rule = strstr(list, ": ");
    int status = 0;
    for (rule = rule ? rule + 1 : ""; !status && read_prerequisite(&rule, &path);)
        status = record_header(listing, (const char *)path.bytes, fingerprints);
    if (!status && (path.failed || fingerprints->failed))
        status = fail_out_of_memory();
    buffer_free(&path);
    return status;
}

int capture_with_headers(struct command *clang, const char *source, struct streams streams, int *exit_status,
                         struct buffer *fingerprints, bool *is_listed) {
    if (clang->words.failed)
        return fail_out_of_memory();
    struct listing listing = {.wishes = read_wishes(clang)};
    struct buffer list = {0};
    listing.working_folder = realpath(listing.wishes.folder, NULL);
    stat(source, &listing.source);
    clock_gettime(CLOCK_REALTIME, &listing.start);
    int status = scratch_create(&listing.file);
    if (!status) {
        ask_for_list(clang, &listing);
        status = command_capture(clang, streams, exit_status);
    }
    /* clang writes none if a header is missing, or if it is given IR. */
    if (!status)
        status = scratch_read(&listing.file, &list);
    if (!status && list.size && listing.wishes.list)
        status = pass_list_on(listing.wishes.list, &list);
    if (!status && list.size && !*exit_status)
        status = record_headers(&listing, (const char *)list.bytes, fingerprints);
    *is_listed = list.size && !listing.wishes.is_preprocessed && !ends_with(source, ".i") && !ends_with(source, ".ii");
    scratch_remove(&listing.file);
    free(listing.working_folder);
    buffer_free(&list);
    return status;
}

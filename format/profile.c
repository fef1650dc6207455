#include "format/profile.h"

#include "format/limits.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define HEADER "# thaw profile "
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static const char no_memory[] = "out of memory";
static const char foreign[] = "not a profile: its first line is not \"" HEADER "1\"; record one with THAW_PROFILE";
static const char too_large[] = PROFILE_TOO_LARGE;

/* ---- Names ---- */

static void append_escaped(struct buffer *text, const char *string) {
    static const char digits[] = "0123456789abcdef";
    for (const uint8_t *at = (const uint8_t *)string; *at; at++) {
        if (*at <= ' ' || *at == 0x7f || *at == '\\' || *at == '#')
            buffer_append(text, (char[]){'\\', 'x', digits[*at >> 4], digits[*at & 15]}, 4);
        else
            buffer_append(text, at, 1);
    }
}

/* Without the source's folder, so that a profile still applies to a build made elsewhere. */
static void append_line(struct buffer *text, struct method_name method) {
    const char *slash = strrchr(method.source, '/'), *file = slash ? slash + 1 : method.source;
    append_escaped(text, method.name);
    if (*file)
        buffer_append(text, "\t", 1);
    append_escaped(text, file);
    buffer_append(text, "", 1);
}

void profile_add(struct profile *profile, struct method_name method) {
    buffer_append32(&profile->lines, (uint32_t)profile->text.size);
    append_line(&profile->text, method);
}

size_t profile_count(const struct profile *profile) {
    return BUFFER_COUNT(&profile->lines, uint32_t);
}

static const char *line_at(const struct profile *profile, size_t index) {
    return (const char *)profile->text.bytes + BUFFER_ITEMS(&profile->lines, uint32_t)[index];
}

static int by_text(const void *left, const void *right, void *text) {
    return strcmp((const char *)text + load32(left), (const char *)text + load32(right));
}

const char *profile_sort(struct profile *profile) {
    if (profile->text.failed || profile->lines.failed)
        return no_memory;
    if (profile->text.size > PROFILE_SIZE_LIMIT)
        return too_large;
    uint32_t *lines = BUFFER_ITEMS(&profile->lines, uint32_t);
    size_t count = profile_count(profile), kept = 0;
    if (count)
        qsort_r(lines, count, sizeof *lines, by_text, profile->text.bytes);
    for (size_t i = 0; i < count; i++)
        if (!kept || by_text(&lines[kept - 1], &lines[i], profile->text.bytes))
            lines[kept++] = lines[i];
    profile->lines.size = kept * sizeof *lines;
    return NULL;
}

/* The index of the first line that does not sort before `text`. */
static size_t index_from(const struct profile *profile, const char *text) {
    size_t low = 0, high = profile_count(profile);
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (strcmp(line_at(profile, middle), text) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* That line; "" if there is none. */
static const char *line_from(const struct profile *profile, const char *text) {
    size_t index = index_from(profile, text);
    return index < profile_count(profile) ? line_at(profile, index) : "";
}

bool profile_has(struct profile *profile, struct method_name method) {
    struct buffer wanted = {0};
    append_line(&wanted, method);
    char *line = (char *)wanted.bytes;
    bool found = !wanted.failed && *line && !strcmp(line_from(profile, line), line);
    if (!wanted.failed && *line && !found) {
        size_t name_size = strcspn(line, "\t");
        bool local = line[name_size];
        line[name_size] = 0;
        const char *nearest = line_from(profile, line);
        found = !strncmp(nearest, line, name_size) && nearest[name_size] == (local ? 0 : '\t');
    }
    profile->text.failed |= wanted.failed;
    buffer_free(&wanted);
    return found;
}

void profile_free(struct profile *profile) {
    buffer_free(&profile->text);
    buffer_free(&profile->lines);
}

/* ---- Reading ---- */

static bool skip(struct reader *reader, const char *prefix) {
    size_t size = strlen(prefix);
    return reader_left(reader) >= size && !memcmp(reader->at, prefix, size) && read_bytes(reader, size);
}

static struct reader next_line(struct reader *text) {
    const uint8_t *start = text->at;
    for (uint8_t byte = 0; reader_left(text) && byte != '\n' && byte != '\r';)
        byte = read8(text);
    return reader_over(start, (size_t)(text->at - start));
}

/* Empty at the end of the line. */
static struct reader next_word(struct reader *line) {
    while (line->at < line->end && *line->at <= ' ')
        line->at++;
    const uint8_t *start = line->at;
    while (line->at < line->end && *line->at > ' ')
        line->at++;
    return reader_over(start, (size_t)(line->at - start));
}

static const char *check_version(struct reader word) {
    if (!reader_left(&word) || *word.at < '1' || *word.at > '9')
        return foreign;
    if (reader_left(&word) > 1 || *word.at != '0' + PROFILE_VERSION)
        return "a profile from a newer Thaw; upgrade Thaw, or record the profile again";
    return NULL;
}

static void add_words(struct profile *profile, struct reader name, struct reader source) {
    buffer_append32(&profile->lines, (uint32_t)profile->text.size);
    buffer_append(&profile->text, name.at, reader_left(&name));
    if (reader_left(&source) && *source.at != '#') {
        buffer_append(&profile->text, "\t", 1);
        buffer_append(&profile->text, source.at, reader_left(&source));
    }
    buffer_append(&profile->text, "", 1);
}

const char *profile_parse(struct profile *profile, const void *text, size_t size) {
    if (size > PROFILE_SIZE_LIMIT)
        return too_large;
    struct reader rest = reader_over(text, size);
    if (skip(&rest, "\xff\xfe") || skip(&rest, "\xfe\xff"))
        return "saved as UTF-16; save it as UTF-8";
    /* Headers and byte-order marks may come again, so that cat merges profiles. */
    for (bool headed = false; reader_left(&rest);) {
        struct reader line = next_line(&rest);
        skip(&line, BYTE_ORDER_MARK);
        bool header = skip(&line, HEADER);
        struct reader word = next_word(&line);
        const char *problem = header ? check_version(word) : reader_left(&word) && !headed ? foreign : NULL;
        if (problem)
            return problem;
        headed |= header;
        if (!header && reader_left(&word) && *word.at != '#')
            add_words(profile, word, next_word(&line));
    }
    return profile->text.failed || profile->lines.failed ? no_memory : NULL;
}

/* ---- Sharing a file ---- */

/* The bytes that are locked. A lock of this kind belongs to the open file, which a mapping keeps open. */
enum { WRITER_LOCK, MAPPING_LOCK };

static const char *system_problem(void) {
    return strerror(errno);
}

/* Returns the type of lock that the kernel answers with, or -1. */
static int lock(int descriptor, int command, short type, off_t which) {
    struct flock range = {.l_type = type, .l_whence = SEEK_SET, .l_start = which, .l_len = 1};
    while (fcntl(descriptor, command, &range))
        if (errno != EINTR)
            return -1;
    return range.l_type;
}

/* The lock belongs to the file, which its holder replaces: whoever waited for it must then start again. */
static int open_locked(const char *path, struct stat *held) {
    for (;;) {
        int descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
        if (descriptor < 0)
            return -1;
        lock(descriptor, F_OFD_SETLKW, F_WRLCK, WRITER_LOCK);
        struct stat named;
        bool failed = fstat(descriptor, held);
        if (!failed && !stat(path, &named) && named.st_dev == held->st_dev && named.st_ino == held->st_ino)
            return descriptor;
        profile_close(descriptor);
        if (failed)
            return -1;
    }
}

void profile_close(int descriptor) {
    /* Closing is not enough: a mapping, or a child forked meanwhile, shares the lock. */
    lock(descriptor, F_OFD_SETLK, F_UNLCK, WRITER_LOCK);
    close(descriptor);
}

bool profile_is_stream(const char *path) {
    struct stat status;
    return !stat(path, &status) && !S_ISREG(status.st_mode);
}

const char *profile_open_for_marks(const char *path, int *descriptor) {
    struct stat status;
    *descriptor = -1;
    if (profile_is_stream(path))
        return NULL;
    if ((*descriptor = open_locked(path, &status)) < 0)
        return system_problem();
    lock(*descriptor, F_OFD_SETLK, F_RDLCK, MAPPING_LOCK);
    return NULL;
}

/* Appends the file to `text`, and adds its names to the profile. */
static const char *read_names(struct profile *profile, int descriptor, struct buffer *text) {
    struct stat status;
    if (fstat(descriptor, &status))
        return system_problem();
    if (status.st_size > PROFILE_SIZE_LIMIT)
        return too_large;
    if (!buffer_make_room(text, (size_t)status.st_size))
        return no_memory;
    ssize_t count = pread(descriptor, text->bytes, text->size, 0);
    return count < 0                 ? system_problem()
           : count != status.st_size ? "it changed while it was being read; try again"
                                     : profile_parse(profile, text->bytes, text->size);
}

/* ---- Marks ---- */

enum { LISTED = 1 }; /* in place of an offset; the header lies there */

/* Sets the mark of each sorted line that the text has, which it cuts into strings. */
static void find_marks(const struct profile *profile, struct buffer *text, uint32_t *marks) {
    char *start = (char *)text->bytes;
    if (!start)
        return;
    for (char *line = start, *end; (end = memchr(line, '\n', text->size - (size_t)(line - start))); line = end + 1) {
        *end = 0;
        const char *name = line + (*line == MARK_CLEAR);
        size_t index = index_from(profile, name);
        if (index < profile_count(profile) && !strcmp(line_at(profile, index), name) && marks[index] != LISTED)
            marks[index] = name == line ? LISTED : (uint32_t)(line - start);
    }
}

/* Half a line would stand for another name, so the file gets all of the text or none. */
static const char *append_to_file(int descriptor, size_t size, const struct buffer *more) {
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_FSIZE, &limit); /* writing past it would raise SIGXFSZ */
    if (more->failed)
        return no_memory;
    if (size + more->size > PROFILE_SIZE_LIMIT)
        return too_large;
    if (size + more->size > limit.rlim_cur)
        return strerror(EFBIG);
    ssize_t count = pwrite(descriptor, more->bytes, more->size, (off_t)size);
    if ((size_t)count == more->size)
        return NULL;
    return count < 0 || ftruncate(descriptor, (off_t)size) ? system_problem() : strerror(ENOSPC);
}

/* Gives each line of a sorted profile its mark. */
static const char *place_sorted(const struct profile *profile, int descriptor, uint32_t *marks, size_t *file_size) {
    struct profile listed = {0};
    struct buffer text = {0}, more = {0};
    const char *problem = read_names(&listed, descriptor, &text);
    profile_free(&listed);
    if (!problem) {
        if (text.size && text.bytes[text.size - 1] != '\n')
            buffer_append(&more, "\n", 1);
        if (!text.size || !memmem(text.bytes, text.size, HEADER, sizeof HEADER - 1))
            buffer_printf(&more, HEADER "%d\n", PROFILE_VERSION);
        find_marks(profile, &text, marks);
        for (size_t i = 0; i < profile_count(profile); i++)
            if (!marks[i] && *line_at(profile, i)) {
                marks[i] = (uint32_t)(text.size + more.size);
                buffer_printf(&more, "%c%s\n", MARK_CLEAR, line_at(profile, i));
            }
        problem = append_to_file(descriptor, text.size, &more);
    }
    *file_size = text.size + more.size;
    buffer_free(&text);
    buffer_free(&more);
    return problem;
}

const char *profile_place_marks(struct profile *profile, int descriptor, uint32_t *marks, size_t *file_size) {
    size_t count = profile_count(profile);
    for (size_t i = 0; i < count; i++)
        marks[i] = BUFFER_ITEMS(&profile->lines, uint32_t)[i];
    uint32_t *sorted = calloc(count + 1, sizeof *sorted);
    const char *problem = sorted ? profile_sort(profile) : no_memory;
    *file_size = 0;
    if (!problem)
        problem = place_sorted(profile, descriptor, sorted, file_size);
    for (size_t i = 0; !problem && i < count; i++) {
        uint32_t mark = sorted[index_from(profile, (const char *)profile->text.bytes + marks[i])];
        marks[i] = mark == LISTED ? 0 : mark;
    }
    free(sorted);
    return problem;
}

/* ---- Merging into a file ---- */

const char *profile_write(struct profile *profile, int descriptor) {
    if (descriptor < 0)
        return system_problem();
    const char *problem = profile_sort(profile);
    FILE *file = problem ? NULL : fdopen(descriptor, "w");
    if (!file) {
        problem = problem ? problem : system_problem();
        close(descriptor);
        return problem;
    }
    bool written = fprintf(file, HEADER "%d\n", PROFILE_VERSION) > 0;
    for (size_t i = 0; written && i < profile_count(profile); i++)
        written = !*line_at(profile, i) || fprintf(file, "%s\n", line_at(profile, i)) > 0;
    return fclose(file) || !written ? system_problem() : NULL;
}

static const char *replace_file(struct profile *profile, const char *path, mode_t mode) {
    /* Renaming onto a symbolic link would replace the link. */
    char *resolved = realpath(path, NULL), *temporary = NULL;
    if (!resolved || asprintf(&temporary, "%s.XXXXXX", resolved) < 0) {
        free(resolved);
        return system_problem();
    }
    int descriptor = mkostemp(temporary, O_CLOEXEC);
    const char *problem = profile_write(profile, descriptor);
    if (!problem && (chmod(temporary, mode) || rename(temporary, resolved)))
        problem = system_problem();
    if (problem && descriptor >= 0)
        unlink(temporary);
    free(temporary);
    free(resolved);
    return problem;
}

static const char *merge_and_tidy(struct profile *profile, int descriptor, const char *path, mode_t mode) {
    struct buffer text = {0};
    const char *problem = read_names(profile, descriptor, &text);
    buffer_free(&text);
    return problem ? problem : replace_file(profile, path, mode);
}

/* Processes that have the file mapped count on every mark staying where it is. */
static const char *merge_in_place(struct profile *profile, int descriptor) {
    size_t count = profile_count(profile), size;
    uint32_t *marks = calloc(count + 1, sizeof *marks);
    const char *problem = marks ? profile_place_marks(profile, descriptor, marks, &size) : no_memory;
    for (size_t i = 0; !problem && i < count; i++)
        if (marks[i] && pwrite(descriptor, &(char){MARK_SET}, 1, marks[i]) != 1)
            problem = system_problem();
    free(marks);
    return problem;
}

const char *profile_merge_into(struct profile *profile, const char *path) {
    if (profile_is_stream(path))
        return profile_write(profile, open(path, O_WRONLY | O_CLOEXEC));
    struct stat status;
    int descriptor = open_locked(path, &status);
    if (descriptor < 0)
        return system_problem();
    const char *problem = lock(descriptor, F_OFD_GETLK, F_WRLCK, MAPPING_LOCK) == F_RDLCK
                              ? merge_in_place(profile, descriptor)
                              : merge_and_tidy(profile, descriptor, path, status.st_mode & 0777);
    profile_close(descriptor);
    return problem;
}

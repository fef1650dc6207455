#include "pagein/hosted/report.h"

#include "base/error.h"
#include "base/file.h"
#include "pagein/hosted/private_memory.h"
#include "pagein/sys/text.h"

#include <inttypes.h>
#include <linux/limits.h>
#include <stdlib.h>

/* Absolute, since the program may change its directory; never freed, since another thread may be reading one. */
static struct destination {
    size_t folder_length; /* the part in which a %p is not the user's */
    char path[];
} *destinations[REPORT_COUNT];

const char *report_set_path(enum report report, const char *path) {
    char folder[PATH_MAX] = "";
    if (*path && *path != '/') {
        /* Outside the process's root, the system call gives "(unreachable)" and succeeds. */
        if (kernel(getcwd, folder, sizeof folder - 1) <= 0 || *folder != '/')
            return "the current directory cannot be found; give an absolute path";
        text_put(folder + text_length(folder), "/");
    }
    struct destination *destination = NULL;
    if (*path) {
        if (!(destination = pager_allocate(sizeof *destination + text_length(folder) + text_length(path) + 1, 8)))
            return "out of memory";
        destination->folder_length = text_length(folder);
        text_put(text_put(destination->path, folder), path);
    }
    __atomic_store_n(&destinations[report], destination, __ATOMIC_RELEASE);
    return NULL;
}

char *report_path(enum report report) {
    const struct destination *destination = __atomic_load_n(&destinations[report], __ATOMIC_ACQUIRE);
    struct buffer path = {0};
    for (size_t i = 0; destination && destination->path[i]; i++) {
        if (i >= destination->folder_length && text_after(destination->path + i, "%p")) {
            buffer_printf(&path, "%ld", kernel(getpid, 0));
            i++;
        } else {
            buffer_append(&path, destination->path + i, 1);
        }
    }
    if (path.failed) {
        say(destination->path, ": not written: out of memory");
        buffer_free(&path);
    }
    return (char *)path.bytes;
}

static void write_json(const struct pager_stats *stats, struct buffer *json) {
#define X(name) #name "\0"
    static const char counters[] = PAGER_COUNTERS(X);
#undef X
#define X(name, text) #name "\0" text "\0"
    static const char reasons[] = KEEP_REASONS(X);
#undef X
    const uint64_t *value = &stats->methods;
    buffer_printf(json, "{\n  \"version\": 1,\n");
    for (const char *name = counters; *name; name += text_length(name) + 1)
        buffer_printf(json, "  \"%s\": %" PRIu64 ",\n", name, *value++);
    buffer_printf(json, "  \"backed_off\": %s,\n  \"kept\": {", stats->back_offs ? "true" : "false");
    const char *name = reasons, *last_kept = "";
    for (enum keep_reason reason = KEEP_NOTHING + 1; reason < KEEP_REASON_COUNT; reason++) {
        const char *text = name + text_length(name) + 1;
        buffer_printf(json, "%s\n    \"%s\": %" PRIu64, name == reasons ? "" : ",", name, stats->kept[reason]);
        last_kept = reason == stats->last_kept ? text : last_kept;
        name = text + text_length(text) + 1;
    }
    buffer_printf(json, "\n  },\n  \"kept_because\": \"%s\"\n}\n", last_kept);
}

void report_stats(void) {
    char *path = report_path(REPORT_STATS);
    struct pager_stats stats = {0};
    if (path)
        pager_read_stats(&stats);
    /* A process that ran no Thaw code, such as the compiler in a build, leaves the file to one that did. */
    if (path && pager.has_had_modules) {
        struct buffer json = {0};
        stats.private_bytes = pager_private_bytes();
        write_json(&stats, &json);
        if (json.failed ? fail_out_of_memory() : file_write(path, 0666, json.bytes, json.size))
            say("no statistics: ", last_failure());
        buffer_free(&json);
    }
    free(path);
}

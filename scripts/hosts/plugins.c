/* The hosts' one way to Thaw, which never calls thaw_collect(). */
#include "plugins.h"

#include "bench/programs/probe.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <thaw/thaw.h>
#include <unistd.h>

enum { UNLOADS_PER_REPORT = 500 };

struct plugin {
    thaw_module *module;
    unsigned long variant, question;
    atomic_bool is_paused;
};

static atomic_long answered, freed;
static long loaded, unloaded, unloaded_in_call;
static long pending_peak; /* since the last report */

/* The part of malloc's heap that is not resident. */
static long untouched_heap_kib(void) {
    FILE *file = fopen("/proc/self/smaps", "r");
    if (!file)
        err(1, "/proc/self/smaps");
    long kib = 0;
    bool is_heap = false;
    for (char line[256]; fgets(line, sizeof line, file);) {
        is_heap |= strstr(line, " [heap]\n") != NULL;
        if (is_heap && strncmp(line, "Size:", strlen("Size:")) == 0)
            kib += strtol(line + strlen("Size:"), NULL, 10);
        if (is_heap && strncmp(line, "Anonymous:", strlen("Anonymous:")) == 0) {
            kib -= strtol(line + strlen("Anonymous:"), NULL, 10);
            is_heap = false;
        }
    }
    fclose(file);
    return kib;
}

static void report(void) {
    printf("{\"unloaded\": %ld, \"unloaded_in_call\": %ld, \"answered\": %ld, \"freed\": %ld, \"pending_peak\": %ld, "
           "\"resident_kib\": %ld, \"anonymous_kib\": %ld, \"untouched_heap_kib\": %ld, "
           "\"proofs\": %ld, \"forked_scans\": %ld}\n",
           unloaded, unloaded_in_call, (long)answered, (long)freed, pending_peak, memory_kib(getpid(), "Rss:"),
           anonymous_kib(getpid()), untouched_heap_kib(), (long)thaw_statistic("collections"),
           (long)thaw_statistic("forked_scans"));
    fflush(stdout);
    pending_peak = 0;
}

static void note_freed(void *user) {
    struct plugin *plugin = user;
    if (plugin->is_paused)
        errx(1, "the plug-in of cycle %lu was freed with a call under way", plugin->question);
    freed++;
    free(plugin);
}

struct plugin *plugin_load(void) {
    struct plugin *plugin = malloc(sizeof *plugin);
    if (!plugin || (!loaded && atexit(report) != 0))
        errx(1, "out of memory");
    *plugin = (struct plugin){.variant = 1 + loaded % PLUGIN_VARIANTS, .question = loaded};
    loaded++;
    char path[32];
    snprintf(path, sizeof path, "%lu.o", plugin->variant);
    thaw_load_options options = {.size = sizeof options, .freed = note_freed, .user = plugin};
    if (thaw_load(path, &options, &plugin->module) != 0)
        errx(1, "%s", thaw_error());
    return plugin;
}

void plugin_call(struct plugin *plugin, void (*pause)(void)) {
    unsigned long expected = plugin->question;
    for (unsigned long round = 0; round < 2 * plugin->variant * PLUGIN_ROUNDS; round++)
        expected = plugin_round(expected, plugin->variant);
    expected += plugin->variant;

    unsigned long (*answer)(unsigned long, void (*)(void), atomic_bool *) = thaw_symbol(plugin->module, "answer");
    unsigned long question = plugin->question; /* `plugin` may be freed as soon as the call returns */
    if (answer(question, pause, &plugin->is_paused) != expected)
        errx(1, "the plug-in of cycle %lu gave a wrong answer", question);
    answered++;
}

void plugin_unload(struct plugin *plugin) {
    unloaded_in_call += plugin->is_paused;
    if (thaw_unload(plugin->module) != 0)
        errx(1, "%s", thaw_error());
    long pending = thaw_statistic("pending_bytes");
    pending_peak = pending > pending_peak ? pending : pending_peak;
    if (++unloaded % UNLOADS_PER_REPORT == 0)
        report();
}

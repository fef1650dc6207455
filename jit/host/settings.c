#include "jit/host/settings.h"

#include "base/error.h"
#include "base/quantity.h"
#include "format/settings.h"
#include "jit/host/pool.h"
#include "jit/host/tiers/unit.h"
#include "jit/host/upcalls.h"
#include "loader/space/space.h"

#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEFAULT_CACHE_SIZE (UINT64_C(512) << 20)
enum { DEFAULT_THRESHOLD = 300 };

enum setting { JIT_SETTINGS(SETTING_ENUMERATOR) };

#define NAMES(id, name, value, summary) {name, "THAW_" #id},
static const struct {
    const char *name, *variable;
} names[] = {JIT_SETTINGS(NAMES)};

struct settings settings = {.threshold = DEFAULT_THRESHOLD};
static uint64_t cache_size = DEFAULT_CACHE_SIZE;

/* Returns an absolute path, since the program may change its directory. A truncated path is too long to execute. */
static const char *find_helper(void) {
    static char path[PATH_MAX + 1];
    const char *chosen = secure_getenv("THAW_HELPER");
    if (!chosen || !*chosen) {
        snprintf(path, sizeof path, "%s" THAW_HELPER_PATH, library_folder());
    } else {
        size_t length = *chosen != '/' && getcwd(path, PATH_MAX) ? strlen(path) : 0;
        snprintf(path + length, sizeof path - length, "%s%s", length ? "/" : "", chosen);
    }
    return path;
}

static const char *find_starter(void) {
    static char path[PATH_MAX + 1];
    snprintf(path, sizeof path, "%s" THAW_STARTER_PATH, library_folder());
    return path;
}

/* Hashes the helper's size and date for the cache's keys, since two builds of one version may compile differently. */
static uint64_t identify_helper(void) {
    struct stat status;
    bool exists = !stat(settings.helper, &status);
    return exists ? hash_bytes((uint64_t)status.st_size, &status.st_mtim, sizeof status.st_mtim) | 1 : 0;
}

static const char *use_cache(const char *parent, const char *folder) {
    struct cache *cache = calloc(1, sizeof *cache);
    if (!cache)
        return "out of memory";
    cache->size_limit = cache_size;
    cache->producer = identify_helper();
    if ((size_t)snprintf(cache->folder, sizeof cache->folder, "%s%s%s", parent, *parent ? "/" : "", folder) >=
        sizeof cache->folder) {
        free(cache);
        return "the path is too long";
    }
    /* Another thread may be using the old cache, so none is freed. This list keeps leak checkers quiet. */
    static struct buffer all;
    buffer_append(&all, &cache, sizeof(struct cache *));
    settings.cache = cache;
    return NULL;
}

static const char *set_cache(const char *value) {
    const char *caches = secure_getenv("XDG_CACHE_HOME"), *home = secure_getenv("HOME");
    settings.cache = NULL;
    settings.is_cache_chosen = *value;
    if (!*value && caches && *caches == '/')
        return use_cache(caches, "thaw");
    if (!*value)
        return home && *home == '/' ? use_cache(home, ".cache/thaw") : NULL;
    bool is_on;
    if (!parse_switch(value, &is_on))
        return is_on ? set_cache("") : NULL;
    /* The program may change its directory, and the helper has another. */
    char *here = *value == '/' ? strdup("") : get_current_dir_name();
    const char *problem =
        here ? use_cache(here, value) : "the current directory cannot be found; give an absolute path";
    free(here);
    return problem;
}

static const char *set_cache_size(const char *value) {
    uint64_t size = DEFAULT_CACHE_SIZE;
    const char *problem = *value ? parse_size(value, &size) : NULL;
    if (problem)
        return problem;
    cache_size = size;
    return settings.cache ? use_cache("", settings.cache->folder) : NULL;
}

static const char *set_switch(const char *value, _Atomic bool *out) {
    bool is_on = false;
    const char *problem = *value ? parse_switch(value, &is_on) : NULL;
    if (!problem)
        *out = is_on;
    return problem;
}

static const char *set_tier(const char *value) {
    const char *problem = set_switch(value, &settings.tier);
    if (!problem && settings.tier)
        watch_linked_modules();
    return problem;
}

static const char *set_lazy(const char *value) {
    _Atomic bool is_on = false;
    bool is_by_size = !strcmp(value, "large");
    if (!is_by_size && set_switch(value, &is_on))
        return "it must be 0, 1 or \"large\"";
    settings.lazy = is_by_size ? LAZY_WHEN_LARGE : is_on ? LAZY_WHENEVER_POSSIBLE : LAZY_WHEN_ASKED;
    return NULL;
}

static const char *set_keep_helper(const char *value) {
    static _Atomic bool is_on;
    bool was_on = is_on;
    const char *problem = set_switch(value, &is_on);
    return problem ? problem : (is_on || was_on) && pool_keep_helper(is_on) ? last_failure() : NULL;
}

static const char *set_threshold(const char *value) {
    uint64_t count = DEFAULT_THRESHOLD;
    const char *problem = *value ? parse_count(value, &count) : NULL;
    if (!problem)
        settings.threshold = count < INT64_MAX ? count : INT64_MAX;
    return problem;
}

/* Returns NULL, or what is wrong. An empty value means the default. */
static const char *set(enum setting setting, const char *value) {
    switch (setting) {
    case SETTING_LAZY:
        return set_lazy(value);
    case SETTING_TIER:
        return set_tier(value);
    case SETTING_THRESHOLD:
        return set_threshold(value);
    case SETTING_WAIT:
        return set_switch(value, &settings.wait);
    case SETTING_KEEP_HELPER:
        return set_keep_helper(value);
    case SETTING_CACHE:
        return set_cache(value);
    case SETTING_CACHE_SIZE:
        return set_cache_size(value);
    }
    __builtin_unreachable();
}

static void read_environment(void) {
    settings.helper = find_helper();
    settings.starter = find_starter();
    for (size_t i = COUNT_OF(names); i-- > 0;) {
        const char *value = secure_getenv(names[i].variable), *problem = set((enum setting)i, value ? value : "");
        if (problem && value)
            fprintf(stderr, "thaw: ignoring %s=%s: %s\n", names[i].variable, value, problem);
    }
}

void settings_read(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_environment);
}

/* Tiering must be on before linked modules attach, or their methods cannot start in cached optimised code. */
__attribute__((constructor)) static void read_settings_early(void) {
    if (secure_getenv("THAW_TIER") || secure_getenv("THAW_KEEP_HELPER"))
        settings_read();
}

bool tiering_configure(const char *name, const char *value, const char **problem) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcmp(name, names[i].name) != 0)
            continue;
        settings_read();
        pthread_mutex_lock(&lock);
        *problem = set((enum setting)i, value);
        pthread_mutex_unlock(&lock);
        return true;
    }
    return false;
}

bool tiering_is_on(void) {
    settings_read();
    return settings.tier;
}

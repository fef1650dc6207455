/* `thaw inspect`: a census as tables, as JSON or as a page. */
#include "base/arguments.h"
#include "base/error.h"
#include "base/quantity.h"
#include "cli/commands.h"
#include "cli/inspect/census.h"
#include "cli/inspect/treemap.h"
#include "cli/show.h"
#include "format/profile_file.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { JSON_VERSION = 1, DEFAULT_ROWS = 20 };

static const char help[] = "Usage: thaw inspect [--json] [-n ROWS] FILE\n"
                           "       thaw inspect --html [--profile PROFILE]... FILE > PAGE\n\n"
                           "Describes an object, or an executable or shared library that thaw-cc linked: its methods\n"
                           "by size, which are pinned and why, and where its bytes go. It also checks the store.\n\n"
                           "  -n ROWS            list this many methods, 20 unless told; 0 lists all\n"
                           "  --json             print everything as JSON\n"
                           "  --html             print a page with a treemap, and what packing would save\n"
                           "  --profile PROFILE  colour the methods that it names as hot\n\n"
                           "Examples:\n"
                           "  thaw inspect -n 50 libengine.so | c++filt\n"
                           "  thaw inspect --html --profile hot.txt server > server.html";

static const struct {
    const char *key, *text;
} part_names[] = {
#define X(name, text) {#name, text},
    CENSUS_PARTS(X)
#undef X
};

/* ---- JSON ---- */

static void print_json_field(const char *key, const char *value) {
    printf("\"%s\": ", key);
    print_json_string(value);
    fputs(", ", stdout);
}

static void print_json(const char *path, const struct census *census) {
    printf("{\"version\": %d, ", JSON_VERSION);
    print_json_field("file", path);
    print_json_field("kind", census->kind);
    printf("\"file_bytes\": %" PRIu64 ",\n", census->file_size);
    if (census->packed_raw_size)
        printf(" \"store\": {\"stored\": %" PRIu32 ", \"raw\": %" PRIu64 "},\n", census->module.header.store.size,
               census->packed_raw_size);
    fputs(" \"parts\": {", stdout);
    for (size_t i = 0; i < CENSUS_PART_COUNT; i++)
        printf("%s\n  \"%s\": {\"file_bytes\": %" PRIu64 ", \"memory_bytes\": %" PRIu64 "}", i ? "," : "",
               part_names[i].key, census->parts[i].file_size, census->parts[i].memory_size);
    fputs("},\n \"methods\": [", stdout);
    for (size_t i = 0; i < BUFFER_COUNT(&census->methods, struct census_method); i++) {
        const struct census_method *method = &BUFFER_ITEMS(&census->methods, struct census_method)[i];
        printf("%s\n  {", i ? "," : "");
        print_json_field("name", method->name);
        print_json_field("source", method->source);
        print_json_field("state", method->state);
        if (method->pin)
            print_json_field("pin_reason", pin_reason_text(method->pin));
        printf("\"pinned\": %s, \"size\": %" PRIu32 ", \"stored_bytes\": %" PRIu32 "}", method->pin ? "true" : "false",
               method->size, method->stored_size);
    }
    puts("]}");
}

/* ---- Tables ---- */

static void print_size(uint64_t size) {
    if (!size)
        printf("%11s", "-");
    else /* the numbers line up */
        printf(size < 1024 ? "%9s  " : "%11s", size_text(size).text);
}

static void print_method(const struct census_method *method) {
    print_name(method->name);
    fputs(" (", stdout);
    print_name(basename(method->source));
    putchar(')');
}

static void print_sizes(uint64_t size, uint64_t stored_size, bool packed) {
    print_size(size);
    if (packed)
        print_size(stored_size);
}

static void print_methods(const struct census_method *methods, size_t count, size_t rows, bool packed) {
    printf("\n%11s%s  %-7s  METHOD\n", "SIZE", packed ? "     STORED" : "", "STATE");
    uint64_t size = 0, stored = 0, shown_size = 0, shown_stored = 0;
    for (size_t i = 0; i < count; i++) {
        size += methods[i].size;
        stored += methods[i].stored_size;
        if (i >= rows)
            continue;
        shown_size = size;
        shown_stored = stored;
        print_sizes(methods[i].size, methods[i].stored_size, packed);
        printf("  %-7s  ", methods[i].state);
        print_method(&methods[i]);
        putchar('\n');
    }
    if (count > rows) {
        print_sizes(size - shown_size, stored - shown_stored, packed);
        printf("%11s%zu more; -n 0 lists all\n", "", count - rows);
    }
    print_sizes(size, stored, packed);
    printf("%11stotal\n", "");
}

static void print_pins(const struct census_method *methods, size_t count) {
    printf("\n%11s  PINNED METHOD\n", "SIZE");
    for (size_t i = 0; i < count; i++) {
        if (!methods[i].pin)
            continue;
        print_size(methods[i].size);
        fputs("  ", stdout);
        print_method(&methods[i]);
        printf(": %s\n", pin_reason_text(methods[i].pin));
    }
}

static void print_share(struct census_share share, uint64_t file_size, const char *text) {
    print_size(share.file_size);
    printf(" %5.1f%%", 100.0 * (double)share.file_size / (double)file_size);
    print_size(share.memory_size);
    printf("  %s\n", text);
}

static int by_file_size(const void *left, const void *right, void *context) {
    const struct census_share *parts = context;
    size_t i = *(const size_t *)left, j = *(const size_t *)right;
    if (parts[i].file_size != parts[j].file_size)
        return parts[i].file_size > parts[j].file_size ? -1 : 1;
    return (i > j) - (i < j);
}

static void print_parts(const struct census *census) {
    size_t order[CENSUS_PART_COUNT];
    for (size_t i = 0; i < CENSUS_PART_COUNT; i++)
        order[i] = i;
    qsort_r(order, CENSUS_PART_COUNT, sizeof *order, by_file_size, (void *)census->parts);
    printf("\n%11s %6s%11s  PART\n", "FILE", "", "MAPPED");
    struct census_share total = {census->file_size, 0};
    for (size_t i = 0; i < CENSUS_PART_COUNT; i++) {
        struct census_share share = census->parts[order[i]];
        total.memory_size += share.memory_size;
        if (share.file_size || share.memory_size)
            print_share(share, census->file_size, part_names[order[i]].text);
    }
    print_share(total, census->file_size, "total");
}

static void print_tables(const char *path, const struct census *census, size_t rows) {
    const struct census_method *methods = BUFFER_ITEMS(&census->methods, struct census_method);
    size_t count = BUFFER_COUNT(&census->methods, struct census_method), pinned = 0;
    for (size_t i = 0; i < count; i++)
        pinned += methods[i].pin != PIN_NONE;
    print_name(path);
    printf(": %s%s with %zu method%s, %zu pinned\n", census->kind, census->module.method_count ? " module" : "", count,
           count == 1 ? "" : "s", pinned);
    print_methods(methods, count, rows ? rows : count, census->packed_raw_size);
    if (pinned)
        print_pins(methods, count);
    print_parts(census);
}

/* ---- The command ---- */

struct inspection {
    const char *path;
    bool json, html, has_profile;
    uint64_t rows;
    struct profile profile;
};

static int inspect(struct inspection *inspection) {
    if (!inspection->path)
        return report_misuse("inspect", "name an object, executable or shared library");
    if (inspection->html ? inspection->json : inspection->has_profile)
        return report_misuse("inspect", inspection->html ? "choose --json or --html" : "--profile needs --html");
    struct census census;
    int status = census_take(inspection->path, &census);
    if (!status && inspection->html)
        status = print_treemap(inspection->path, &census, inspection->has_profile ? &inspection->profile : NULL);
    else if (!status && inspection->json)
        print_json(inspection->path, &census);
    else if (!status)
        print_tables(inspection->path, &census, inspection->rows);
    census_free(&census);
    return status ? report_failure("%s", last_failure()) : finish_output();
}

static int add_profile(const char *path, void *target) {
    struct inspection *inspection = target;
    inspection->has_profile = true;
    return read_profile(path, &inspection->profile) ? report_failure("%s", last_failure()) : 0;
}

static int read_rows(const char *value, void *target) {
    const char *problem = parse_count(value, target);
    return problem ? report_misuse("inspect", "-n: %s", problem) : 0;
}

int verb_inspect(char **argv) {
    struct inspection inspection = {.rows = DEFAULT_ROWS};
    const struct verb_option options[] = {
        {.name = "--json", .target = &inspection.json},
        {.name = "--html", .target = &inspection.html},
        {.name = "--profile", .target = &inspection, .read = add_profile, .needs = "a file that THAW_PROFILE wrote"},
        HELP_OPTION,
        {.name = "-n", .target = &inspection.rows, .read = read_rows}};
    int count = read_arguments((struct verb){.name = "inspect", .help = help}, argv, options, COUNT_OF(options));
    inspection.path = argv[1];
    int status = count > 1 ? report_misuse("inspect", "name one file, not both '%s' and '%s'", argv[1], argv[2])
                           : inspect(&inspection);
    profile_free(&inspection.profile);
    return status;
}

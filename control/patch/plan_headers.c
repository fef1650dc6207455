/*
 * Finds a unit that a patch would leave with an old version of a header. A unit knows a header only by its name, its
 * checksum and perhaps the folders above it, since paths differ from file to file and from build to build. So this also
 * has to tell an old version from another header of the same name. Where it cannot, it refuses.
 */
#include "control/patch/plan.h"

#include "base/error.h"

/* A header that a rebuilt object has, and its running code has not. */
struct fresh_header {
    struct included_file file;
    const struct rebuilt_object *rebuilt;
};

static bool may_be_one_file(const struct included_file *one, const struct included_file *other) {
    for (size_t i = 0; i < COUNT_OF(one->folders); i++)
        if (one->folders[i] && other->folders[i] && one->folders[i] != other->folders[i])
            return false;
    return one->pair.key == other->pair.key;
}

enum version { ANY_VERSION, THIS_VERSION };

static bool includes(const struct unit *unit, const struct included_file *header, enum version version) {
    struct reader reader = fingerprints_of(unit);
    for (struct included_file own; included_file_read(&reader, &own);)
        if (may_be_one_file(&own, header) && (version == ANY_VERSION || own.pair.value == header->pair.value))
            return true;
    return false;
}

bool lists_header(const struct unit *unit, const char *name) {
    return includes(unit, &(struct included_file){.pair.key = included_file_key(name)}, ANY_VERSION);
}

static bool had(const struct rebuilt_object *rebuilt, const struct included_file *header, enum version version) {
    return rebuilt->loaded_unit && includes(rebuilt->loaded_unit->unit, header, version);
}

static bool is_running(const struct sources *sources, const struct included_file *header) {
    FOR_EACH (const struct loaded_units, module, &sources->modules)
        FOR_EACH (const struct loaded_unit, loaded_unit, &module->list)
            if (!loaded_unit->is_superseded && includes(loaded_unit->unit, header, THIS_VERSION))
                return true;
    return false;
}

/* Whether the object and another unit had one version of the header. */
static bool had_in_common(const struct fresh_header *fresh, const struct unit *unit) {
    struct reader reader = fingerprints_of(unit);
    for (struct included_file old; included_file_read(&reader, &old);)
        if (may_be_one_file(&old, &fresh->file) && had(fresh->rebuilt, &old, THIS_VERSION))
            return true;
    return false;
}

/* Whether `other`, which `running` will include after the patch, is another version of the fresh header. */
static bool is_outdated(const struct sources *sources, const struct unit *running, const struct included_file *other,
                        const struct fresh_header *fresh) {
    if (other->pair.key != fresh->file.pair.key || other->pair.value == fresh->file.pair.value ||
        includes(unit_of(fresh->rebuilt), other, THIS_VERSION))
        return false;
    bool is_in_its_place = may_be_one_file(other, &fresh->file);
    /* That file has been rebuilt too, but perhaps between two edits. */
    if (!includes(running, other, THIS_VERSION))
        return is_in_its_place && (had(fresh->rebuilt, other, THIS_VERSION) || had_in_common(fresh, running));
    /* One that took the old one's place from another folder is new to the program if it comes from another checkout. */
    if (had(fresh->rebuilt, other, THIS_VERSION))
        return is_in_its_place || !is_running(sources, &fresh->file);
    return is_in_its_place && !had(fresh->rebuilt, &fresh->file, ANY_VERSION) && !is_running(sources, &fresh->file);
}

static bool read_fresh_header(const struct rebuilt_object *rebuilt, struct reader *reader, struct included_file *out) {
    while (included_file_read(reader, out))
        if (out->name && !fingerprint_set_has(&rebuilt->running, included_file_place(out)))
            return true;
    return false;
}

bool has_fresh_header(const struct rebuilt_object *rebuilt) {
    struct reader reader = fingerprints_of(unit_of(rebuilt));
    return read_fresh_header(rebuilt, &reader, &(struct included_file){0});
}

static void list_fresh_headers(const struct rebuilt_object *rebuilt, struct buffer *headers) {
    struct reader reader = fingerprints_of(unit_of(rebuilt));
    for (struct fresh_header fresh = {.rebuilt = rebuilt}; read_fresh_header(rebuilt, &reader, &fresh.file);)
        buffer_append(headers, &fresh, sizeof fresh);
}

static int check_unit(const struct plan *plan, const struct sources *sources, const struct buffer *headers,
                      const struct name_map *keys, const struct loaded_unit *loaded_unit) {
    const struct unit *given = source_given_for(sources, loaded_unit);
    struct reader reader = fingerprints_of(given ? given : loaded_unit->unit);
    for (struct included_file other; included_file_read(&reader, &other);) {
        if (name_map_find(keys, (const char *)&other.pair.key, sizeof other.pair.key) == NAME_ABSENT)
            continue;
        FOR_EACH (const struct fresh_header, fresh, headers)
            if (is_outdated(sources, loaded_unit->unit, &other, fresh))
                return object_to_old_header(plan, fresh->rebuilt, fresh->file.name, loaded_unit->unit);
    }
    return 0;
}

int check_headers(const struct plan *plan, const struct sources *sources) {
    struct buffer headers = {0};
    struct name_map keys = {0};
    FOR_EACH (const struct rebuilt_object, rebuilt, &plan->objects)
        list_fresh_headers(rebuilt, &headers);
    FOR_EACH (const struct fresh_header, fresh, &headers)
        name_map_add(&keys, (const char *)&fresh->file.pair.key, sizeof fresh->file.pair.key, 0);
    int status = headers.failed || keys.failed ? fail_out_of_memory() : 0;
    FOR_EACH (const struct loaded_units, module, &sources->modules)
        FOR_EACH (const struct loaded_unit, loaded_unit, &module->list)
            if (!status && headers.size && !loaded_unit->is_superseded)
                status = check_unit(plan, sources, &headers, &keys, loaded_unit);
    name_map_free(&keys);
    buffer_free(&headers);
    return status;
}

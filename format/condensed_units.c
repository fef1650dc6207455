#include "format/condensed_units.h"

#include "base/error.h"
#include "base/zigzag.h"
#include "format/limits.h"

#include <stdlib.h>
#include <string.h>

enum column {
    UNITS,
    STRINGS,
    METHOD_NAMES,
    METHOD_NUMBERS,
    SIGNATURES,
    INLINED,
    VARIABLE_NAMES,
    VARIABLE_NUMBERS,
    PLACES,
    FINGERPRINT_NUMBERS,
    CONTENT_HASHES,
    ASSUMED_HASHES,
    FINGERPRINTS,
    COLUMN_COUNT
};

/* What stands before a description. */
enum { IS_DESCRIBED, IS_AS_BEFORE };
enum { PLACES_HEADER_SIZE = 16, BARE_FINGERPRINT_SIZE = 1 + sizeof(struct fingerprint_pair) };

/* The latest descriptions under one string. */
struct latest {
    const struct unit_method *method;
    const struct unit_variable *variable;
    uint64_t place;
    uint32_t first_inlined, inlined_count; /* while condensing, in `inlined` */
};

/* ---- Condensing ---- */

struct condenser {
    struct buffer columns[COLUMN_COUNT];
    uint64_t previous[COLUMN_COUNT]; /* the number that each column last gave */
    struct name_map strings, shared_fingerprints, local_fingerprints;
    struct name_map unlisted; /* the methods whose names are in no row: they are pinned, or were renamed */
    uint32_t entry_count;
    struct buffer latest;  /* of struct latest, by string */
    struct buffer inlined; /* of const char * */
    struct latest spare;   /* stands in once memory has run out */
};

static void put_number(struct condenser *condenser, enum column column, uint64_t number) {
    buffer_append_varint(&condenser->columns[column], number);
}

/* Refers to an item of a table that grows as it is used: 0 for a new one, and otherwise by the distance from the last.
 */
static void put_reference(struct condenser *condenser, enum column column, uint64_t number, bool is_new) {
    put_number(condenser, column, is_new ? 0 : 1 + zigzag((int64_t)(number - condenser->previous[column])));
    if (!is_new)
        condenser->previous[column] = number;
}

static struct latest *put_string(struct condenser *condenser, enum column column, const char *string) {
    uint32_t count = (uint32_t)BUFFER_COUNT(&condenser->latest, struct latest);
    uint32_t number =
        condenser->latest.failed ? count : name_map_add(&condenser->strings, string, strlen(string), count);
    put_reference(condenser, column, number, number == count);
    if (number == count) {
        buffer_append_string(&condenser->columns[STRINGS], string);
        BUFFER_PUSH(&condenser->latest, struct latest);
    }
    return condenser->latest.failed ? &condenser->spare : &BUFFER_ITEMS(&condenser->latest, struct latest)[number];
}

/* Adds those of the method's inlined functions that are methods of the module, and returns their number. */
static uint32_t gather_inlined(struct condenser *condenser, const struct unit_method *method) {
    size_t before = condenser->inlined.size;
    for (const char *const *name = method->inlined; name && name < method->inlined + method->inlined_count; name++) {
        size_t length = strlen(*name);
        if (name_map_find(&condenser->strings, *name, length) < condenser->entry_count ||
            name_map_find(&condenser->unlisted, *name, length) != NAME_ABSENT)
            buffer_append(&condenser->inlined, name, sizeof *name);
    }
    return (uint32_t)((condenser->inlined.size - before) / sizeof(const char *));
}

static bool is_method_as_before(const struct condenser *condenser, const struct latest *was, const struct latest *is) {
    const struct unit_method *a = was->method, *b = is->method;
    if (!a || a->content_hash != b->content_hash || a->assumed_hash != b->assumed_hash || a->flags != b->flags ||
        a->pin != b->pin || a->size != b->size || a->align_log2 != b->align_log2 || a->label_count != b->label_count ||
        was->inlined_count != is->inlined_count || a->flags & UNIT_MERGED)
        return false;
    const char **names = BUFFER_ITEMS(&condenser->inlined, const char *);
    for (uint32_t i = 0; i < is->inlined_count; i++)
        if (strcmp(names[was->first_inlined + i], names[is->first_inlined + i]) != 0)
            return false;
    return !strcmp(a->signature, b->signature);
}

static void put_method(struct condenser *condenser, const struct unit_method *method) {
    struct latest *latest = put_string(condenser, METHOD_NAMES, method->name), now = *latest;
    now.method = method;
    now.first_inlined = (uint32_t)BUFFER_COUNT(&condenser->inlined, const char *);
    now.inlined_count = gather_inlined(condenser, method);
    bool is_as_before = is_method_as_before(condenser, latest, &now);
    put_number(condenser, METHOD_NUMBERS, is_as_before ? IS_AS_BEFORE : IS_DESCRIBED);
    if (is_as_before) {
        condenser->inlined.size = now.first_inlined * sizeof(const char *);
        return;
    }
    *latest = now;
    const uint32_t numbers[] = {method->flags,       method->pin,       method->align_log2,
                                method->label_count, now.inlined_count, method->size};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        put_number(condenser, METHOD_NUMBERS, numbers[i]);
    buffer_append64(&condenser->columns[CONTENT_HASHES], method->content_hash);
    buffer_append64(&condenser->columns[ASSUMED_HASHES], method->assumed_hash);
    condenser->previous[SIGNATURES] = condenser->entry_count;
    put_string(condenser, SIGNATURES, method->signature);
    for (uint32_t i = 0; i < now.inlined_count; i++)
        put_string(condenser, INLINED, BUFFER_ITEMS(&condenser->inlined, const char *)[now.first_inlined + i]);
    if (method->flags & UNIT_MERGED) {
        put_string(condenser, METHOD_NAMES, method->origin.name);
        put_string(condenser, METHOD_NAMES, method->origin.source);
    }
}

static void put_variable(struct condenser *condenser, const struct unit_variable *variable, uint64_t place) {
    struct latest *latest = put_string(condenser, VARIABLE_NAMES, variable->name);
    const struct unit_variable *old = latest->variable;
    bool is_as_before = old && old->size == variable->size && old->content_hash == variable->content_hash &&
                        old->flags == variable->flags;
    put_number(condenser, VARIABLE_NUMBERS, is_as_before ? IS_AS_BEFORE : IS_DESCRIBED);
    if (!is_as_before) {
        put_number(condenser, VARIABLE_NUMBERS, variable->flags);
        put_number(condenser, VARIABLE_NUMBERS, variable->size);
        buffer_append64(&condenser->columns[CONTENT_HASHES], variable->content_hash);
    }
    put_number(condenser, PLACES, zigzag((int64_t)(place - (old ? latest->place : condenser->previous[PLACES]))));
    if (!old)
        condenser->previous[PLACES] = place;
    latest->variable = variable;
    latest->place = place;
}

/* Returns the number that it kept. Many units have the same local ones, those of their headers. */
static uint32_t put_fingerprints(struct condenser *condenser, const struct unit *unit) {
    struct reader reader = reader_over(unit->fingerprints, unit->fingerprints_size);
    struct fingerprint fingerprint;
    uint32_t kept = 0;
    for (const char *stored; fingerprint_read(&reader, &fingerprint, &stored);) {
        struct name_map *known =
            fingerprint.is_local ? &condenser->local_fingerprints : &condenser->shared_fingerprints;
        uint32_t count = (uint32_t)(condenser->columns[FINGERPRINTS].size / BARE_FINGERPRINT_SIZE);
        uint32_t number = name_map_add(known, stored, sizeof fingerprint.pair, count);
        if (number != count && !fingerprint.is_local)
            continue;
        kept++;
        put_reference(condenser, FINGERPRINT_NUMBERS, number, number == count);
        fingerprint.name = NULL;
        if (number == count)
            fingerprint_write(&condenser->columns[FINGERPRINTS], &fingerprint);
    }
    return kept;
}

/* `places` is NULL if the unit has lost them. */
static void put_unit(struct condenser *condenser, const struct unit *unit, const uint8_t *places) {
    buffer_append64(&condenser->columns[UNITS], unit->id);
    put_string(condenser, UNITS, unit->source);
    size_t first_inlined = BUFFER_COUNT(&condenser->inlined, const char *);
    for (uint32_t i = 0; i < unit->method_count; i++)
        put_method(condenser, &unit->methods[i]);
    for (uint32_t i = 0; i < unit->variable_count; i++)
        put_variable(condenser, &unit->variables[i], places ? load64(places + i * sizeof(uint64_t)) : 0);
    const uint64_t numbers[] = {unit->version,
                                unit->opt_level,
                                unit->coverage,
                                places != NULL,
                                unit->method_count,
                                unit->variable_count,
                                BUFFER_COUNT(&condenser->inlined, const char *) - first_inlined,
                                put_fingerprints(condenser, unit)};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        put_number(condenser, UNITS, numbers[i]);
}

/* Fills `found`, by unit, and returns the size of the places that it keeps. */
static uint64_t find_places(const struct unit_list *units, struct reader places, const uint8_t **found) {
    uint64_t size = 0;
    while (reader_left(&places)) {
        const struct unit *unit = unit_list_unit(units, read64(&places));
        uint64_t count = read64(&places);
        const uint8_t *words = read_bytes(&places, count <= UINT32_MAX ? count * sizeof(uint64_t) : UINT64_MAX);
        if (!unit || !words || count != unit->variable_count)
            continue;
        size += found[unit - units->units] ? 0 : PLACES_HEADER_SIZE + count * sizeof(uint64_t);
        found[unit - units->units] = words;
    }
    return size;
}

static void index_methods(struct condenser *condenser, const struct unit_list *units, const struct buffer *names) {
    FOR_EACH (const char *, name, names)
        name_map_add(&condenser->strings, *name, strlen(*name), condenser->entry_count++);
    buffer_extend(&condenser->latest, condenser->entry_count * sizeof(struct latest));
    for (size_t i = 0; i < units->count; i++)
        for (uint32_t j = 0; j < units->units[i].method_count; j++) {
            const struct unit_method *method = &units->units[i].methods[j];
            if (method->pin || method->flags & UNIT_MERGED)
                name_map_add(&condenser->unlisted, method->name, strlen(method->name), 0);
        }
}

static void free_condenser(struct condenser *condenser, struct buffer *out) {
    struct name_map *maps[] = {&condenser->strings, &condenser->unlisted, &condenser->shared_fingerprints,
                               &condenser->local_fingerprints};
    for (size_t i = 0; i < COUNT_OF(maps); i++) {
        out->failed |= maps[i]->failed;
        name_map_free(maps[i]);
    }
    out->failed |= condenser->latest.failed || condenser->inlined.failed;
    buffer_free(&condenser->latest);
    buffer_free(&condenser->inlined);
}

void units_condense(const struct unit_list *units, struct reader places, const struct buffer *names,
                    struct buffer *out) {
    const uint8_t **found = calloc(units->count + 1, sizeof *found);
    if (!found) {
        out->failed = true;
        return;
    }
    struct condenser condenser = {0};
    buffer_append_varint(out, find_places(units, places, found));
    index_methods(&condenser, units, names);
    for (size_t i = 0; i < units->count; i++)
        put_unit(&condenser, &units->units[i], found[i]);
    for (struct buffer *column = condenser.columns; column < condenser.columns + COLUMN_COUNT; column++) {
        buffer_append_varint(out, column->size);
        buffer_append(out, column->bytes, column->size);
        out->failed |= column->failed;
        buffer_free(column);
    }
    free_condenser(&condenser, out);
    free(found);
}

/* ---- Expanding ---- */

struct expander {
    struct reader columns[COLUMN_COUNT];
    uint64_t previous[COLUMN_COUNT];
    uint32_t entry_count;
    struct buffer *strings; /* of const char * */
    struct buffer latest;   /* as above */
    const uint8_t *fingerprints;
    struct reader places; /* the room that is left for them */
    const char **inlined; /* room in the current unit */
    uint32_t inlined_left;
    struct latest spare;
    bool is_damaged;
};

static uint32_t read_at_most(struct expander *expander, enum column column, uint64_t limit) {
    uint64_t value = read_varint(&expander->columns[column]);
    if (value <= limit && value <= UINT32_MAX)
        return (uint32_t)value;
    expander->is_damaged = true;
    return 0;
}

/* Returns `count` for a new item. */
static size_t read_reference(struct expander *expander, enum column column, size_t count) {
    uint64_t code = read_varint(&expander->columns[column]);
    if (!code)
        return count;
    uint64_t number = expander->previous[column] += (uint64_t)unzigzag(code - 1);
    expander->is_damaged |= number >= count;
    return number < count ? number : count;
}

/* `*latest` is valid until the next call. */
static const char *read_name(struct expander *expander, enum column column, struct latest **latest) {
    size_t count = BUFFER_COUNT(expander->strings, const char *), number = read_reference(expander, column, count);
    if (number == count) {
        buffer_append(expander->strings, &(const char *){read_string(&expander->columns[STRINGS])}, sizeof(char *));
        BUFFER_PUSH(&expander->latest, struct latest);
    }
    bool has_failed = expander->strings->failed || expander->latest.failed;
    if (latest)
        *latest = has_failed ? &expander->spare : &BUFFER_ITEMS(&expander->latest, struct latest)[number];
    return has_failed ? "" : BUFFER_ITEMS(expander->strings, const char *)[number];
}

static void read_method(struct expander *expander, struct unit_method *method) {
    struct latest *latest;
    const char *name = read_name(expander, METHOD_NAMES, &latest);
    const struct unit_method *before = latest->method;
    latest->method = method;
    if (read_at_most(expander, METHOD_NUMBERS, before ? IS_AS_BEFORE : IS_DESCRIBED) == IS_AS_BEFORE && before) {
        *method = *before;
        return;
    }
    *method = (struct unit_method){.name = name, .inlined = expander->inlined};
    method->flags = read_at_most(expander, METHOD_NUMBERS, UNIT_ALL_FLAGS);
    method->pin = read_at_most(expander, METHOD_NUMBERS, PIN_REASON_COUNT - 1);
    method->align_log2 = (uint8_t)read_at_most(expander, METHOD_NUMBERS, method->pin ? 63 : BODY_ALIGN_LOG2_LIMIT);
    method->label_count = read_at_most(expander, METHOD_NUMBERS, BODY_SIZE_LIMIT / 8);
    method->inlined_count = read_at_most(expander, METHOD_NUMBERS, expander->inlined_left);
    method->size = read_at_most(expander, METHOD_NUMBERS, method->pin ? UINT32_MAX : BODY_SIZE_LIMIT);
    expander->is_damaged |= method->label_count && method->size < sizeof(uint32_t);
    method->content_hash = read64(&expander->columns[CONTENT_HASHES]);
    method->assumed_hash = read64(&expander->columns[ASSUMED_HASHES]);
    expander->previous[SIGNATURES] = expander->entry_count;
    method->signature = read_name(expander, SIGNATURES, NULL);
    expander->inlined_left -= method->inlined_count;
    for (uint32_t i = 0; i < method->inlined_count; i++)
        *expander->inlined++ = read_name(expander, INLINED, NULL);
    if (method->flags & UNIT_MERGED) {
        method->origin.name = read_name(expander, METHOD_NAMES, NULL);
        method->origin.source = read_name(expander, METHOD_NAMES, NULL);
    }
}

/* Returns its place. */
static uint64_t read_variable(struct expander *expander, struct unit_variable *variable) {
    struct latest *latest;
    *variable = (struct unit_variable){read_name(expander, VARIABLE_NAMES, &latest), .size = 0};
    const struct unit_variable *before = latest->variable;
    if (read_at_most(expander, VARIABLE_NUMBERS, before ? IS_AS_BEFORE : IS_DESCRIBED) == IS_AS_BEFORE && before) {
        *variable = *before;
    } else {
        variable->flags = read_at_most(expander, VARIABLE_NUMBERS, UNIT_ALL_FLAGS);
        variable->size = read_varint(&expander->columns[VARIABLE_NUMBERS]);
        variable->content_hash = read64(&expander->columns[CONTENT_HASHES]);
    }
    latest->variable = variable;
    uint64_t distance = (uint64_t)read_signed_varint(&expander->columns[PLACES]);
    return latest->place = before ? latest->place + distance : (expander->previous[PLACES] += distance);
}

static void read_fingerprints(struct expander *expander, struct unit *unit, uint8_t *to) {
    struct reader *fresh = &expander->columns[FINGERPRINTS];
    unit->fingerprints = to;
    for (size_t offset = 0; offset < unit->fingerprints_size && !fresh->failed; offset += BARE_FINGERPRINT_SIZE) {
        size_t count = (size_t)(fresh->at - expander->fingerprints) / BARE_FINGERPRINT_SIZE;
        size_t number = read_reference(expander, FINGERPRINT_NUMBERS, count);
        if (number == count && !read_bytes(fresh, BARE_FINGERPRINT_SIZE))
            return;
        struct reader copy = reader_over(
            memcpy(to + offset, expander->fingerprints + number * BARE_FINGERPRINT_SIZE, BARE_FINGERPRINT_SIZE),
            BARE_FINGERPRINT_SIZE);
        expander->is_damaged |= !fingerprint_read(&copy, &(struct fingerprint){0}, &(const char *){NULL});
    }
}

static void store_place(struct expander *expander, uint64_t word) {
    uint8_t *room = (uint8_t *)read_bytes(&expander->places, sizeof word);
    if (room)
        store64(room, word);
}

/* Every item takes a byte of its column, so a false count cannot ask for much more memory than the columns have. */
static uint32_t read_count(struct expander *expander, enum column of) {
    return read_at_most(expander, UNITS, reader_left(&expander->columns[of]));
}

/* As in unit.c, a unit's arrays share one allocation. Returns false if there is no memory. */
static bool read_unit(struct expander *expander, struct unit *unit) {
    unit->id = read64(&expander->columns[UNITS]);
    unit->source = read_name(expander, UNITS, NULL);
    unit->version = (uint8_t)read_at_most(expander, UNITS, UNIT_VERSION);
    unit->opt_level = (uint8_t)read_at_most(expander, UNITS, 3);
    unit->coverage = (uint8_t)read_at_most(expander, UNITS, COVERS_ALL);
    bool has_places = read_at_most(expander, UNITS, true);
    unit->method_count = read_count(expander, METHOD_NAMES);
    unit->variable_count = read_count(expander, VARIABLE_NAMES);
    expander->inlined_left = read_count(expander, INLINED);
    unit->fingerprints_size = (size_t)read_count(expander, FINGERPRINT_NUMBERS) * BARE_FINGERPRINT_SIZE;
    struct unit_method *methods =
        malloc(unit->method_count * sizeof *unit->methods + unit->variable_count * sizeof *unit->variables +
               expander->inlined_left * sizeof *expander->inlined + unit->fingerprints_size + 1);
    if (!(unit->methods = methods))
        return false;
    struct unit_variable *variables = (struct unit_variable *)(methods + unit->method_count);
    unit->variables = variables;
    expander->inlined = (const char **)(variables + unit->variable_count);
    read_fingerprints(expander, unit, (uint8_t *)(expander->inlined + expander->inlined_left));
    for (uint32_t i = 0; i < unit->method_count; i++)
        read_method(expander, &methods[i]);
    if (has_places) {
        store_place(expander, unit->id);
        store_place(expander, unit->variable_count);
    }
    for (uint32_t i = 0; i < unit->variable_count; i++) {
        uint64_t place = read_variable(expander, &variables[i]);
        if (has_places)
            store_place(expander, place);
    }
    expander->is_damaged |=
        expander->inlined_left || unit->id >> UNIT_ID_BITS || unit->method_count > METHOD_COUNT_LIMIT;
    return !expander->strings->failed && !expander->latest.failed;
}

size_t condensed_places_size(const uint8_t *bytes, size_t size) {
    struct reader reader = reader_over(bytes, size);
    uint64_t places_size = read_varint(&reader);
    return places_size / sizeof(uint64_t) <= size ? places_size : 0;
}

static bool is_damaged(const struct expander *expander) {
    bool has_failed = expander->is_damaged || expander->places.failed;
    for (size_t i = 0; i < COLUMN_COUNT; i++)
        has_failed |= expander->columns[i].failed;
    return has_failed;
}

int units_expand(const char *file, const uint8_t *bytes, size_t size, struct buffer *names, uint8_t *places,
                 struct unit_list *out) {
    struct expander expander = {.entry_count = (uint32_t)BUFFER_COUNT(names, const char *),
                                .strings = names,
                                .places = reader_over(places, condensed_places_size(bytes, size))};
    struct reader whole = reader_over(bytes, size);
    read_varint(&whole);
    for (size_t i = 0; i < COLUMN_COUNT; i++) {
        uint64_t length = read_varint(&whole);
        const uint8_t *column = read_bytes(&whole, length);
        expander.columns[i] = reader_over(column, column ? length : 0);
    }
    expander.is_damaged = whole.failed;
    expander.fingerprints = expander.columns[FINGERPRINTS].at;
    struct buffer units = {0};
    bool has_memory = buffer_extend(&expander.latest, expander.entry_count * sizeof(struct latest));
    for (uint64_t last_id = 0; has_memory && !is_damaged(&expander) && reader_left(&expander.columns[UNITS]);) {
        struct unit *unit = BUFFER_PUSH(&units, struct unit);
        if (!(has_memory = unit && read_unit(&expander, unit)))
            break;
        expander.is_damaged |= unit->id < last_id;
        last_id = unit->id;
    }
    buffer_free(&expander.latest);
    struct unit_list list = {BUFFER_COUNT(&units, struct unit), BUFFER_ITEMS(&units, struct unit)};
    if (has_memory && !is_damaged(&expander) && !reader_left(&expander.places)) {
        *out = list;
        return 0;
    }
    unit_list_free(&list);
    return has_memory ? fail(THAW_EFORMAT, "%s: its description of its methods is damaged; link it again", file)
                      : fail_out_of_memory();
}

/* The facts give back all that a linked module needs of its units, and damage to them is refused or harmless. */
#include "format/condensed_units.h"
#include "format/facts.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { UNITS = 5, METHODS = 50, VARIABLES = 6, NAMES = 120, ENTRIES = UNITS * METHODS / 2 };

static char names[NAMES][16];
static struct unit units[UNITS];
static struct unit_method methods[UNITS][METHODS];
static struct unit_variable variables[UNITS][VARIABLES];
static const char *inlined[UNITS][METHODS][2];
static struct method_fact rows[ENTRIES];
static struct buffer places, fingerprints[UNITS];
static const struct unit_list list = {UNITS, units};

static uint32_t random_below(uint32_t limit) {
    static unsigned seed = 16;
    return (uint32_t)rand_r(&seed) % limit;
}

/* The units share most of their names, and about half of the methods of one name are alike. */
static void make_unit(uint32_t u) {
    for (uint32_t i = 0; i < METHODS; i++) {
        uint32_t name = 11 * u + i, variant = random_below(2) ? 0 : random_below(5);
        inlined[u][i][0] = "gone";
        inlined[u][i][1] = names[variant == 4 ? 2 : 0];
        methods[u][i] = (struct unit_method){.name = names[name],
                                             .signature = variant == 1 ? "void ()" : "i32 ()",
                                             .content_hash = name + (variant == 2 ? UINT64_C(1) << 63 : 0),
                                             .assumed_hash = variant == 3,
                                             .flags = name % 3 ? 0 : UNIT_LOCAL,
                                             .size = 100 * name,
                                             .inlined_count = 2,
                                             .inlined = inlined[u][i]};
    }
    buffer_append64(&places, 1000 + u);
    buffer_append64(&places, VARIABLES);
    for (uint32_t i = 0; i < VARIABLES; i++) {
        variables[u][i] = (struct unit_variable){names[NAMES - 1 - i], 8, random_below(2), UNIT_CONSTANT};
        buffer_append64(&places, random_below(2) ? 4096 + i : -(uint64_t)random_below(3));
    }
    fingerprint_write(&fingerprints[u], &(struct fingerprint){FINGERPRINT_HEADER, true, {1, u / 2}, "a.h"});
    fingerprint_write(&fingerprints[u], &(struct fingerprint){FINGERPRINT_LAYOUT, false, {2, 3}, "point"});
    units[u] = (struct unit){
        1000 + u,     names[100 + u],        UNIT_VERSION,        2, COVERS_TYPES, METHODS, VARIABLES, methods[u],
        variables[u], fingerprints[u].bytes, fingerprints[u].size};
}

static int set_up(void **state) {
    (void)state;
    for (int i = 0; i < NAMES; i++)
        snprintf(names[i], sizeof names[i], "name%d", i);
    for (uint32_t u = 0; u < UNITS; u++)
        make_unit(u);
    for (uint32_t i = 0; i < ENTRIES; i++)
        rows[i] = (struct method_fact){unit_key(1000 + i % UNITS, i / UNITS * 2), (int32_t)random_below(1 << 30),
                                       -(int32_t)random_below(2), INT32_MIN + (int32_t)i, random_below(5000)};
    return 0;
}

static struct buffer written(void) {
    struct buffer facts = {0};
    struct facts_sections sections = {.places = places.bytes, .places_size = places.size};
    assert_int_equal(facts_write(rows, ENTRIES, &list, sections, &facts), 0);
    return facts;
}

static void assert_same_method(const struct unit_method *found, const struct unit_method *given) {
    assert_string_equal(found->name, given->name);
    assert_string_equal(found->signature, given->signature);
    assert_int_equal(found->content_hash, given->content_hash);
    assert_int_equal(found->assumed_hash, given->assumed_hash);
    assert_int_equal(found->flags, given->flags);
    assert_int_equal(found->size, given->size);
    assert_int_equal(found->inlined_count, 1);
    assert_string_equal(found->inlined[0], given->inlined[1]);
}

static void units_and_places_come_back(void **state) {
    (void)state;
    struct buffer facts = written(), storage = {0};
    struct facts_contents contents;
    struct unit_list read;
    assert_int_equal(facts_read("sample", facts.bytes, facts.size, &storage, &contents, &read), 0);
    assert_int_equal(read.count, UNITS);
    assert_memory_equal(contents.methods, rows, sizeof rows);
    assert_int_equal(contents.sections.places_size, places.size);
    assert_memory_equal(contents.sections.places, places.bytes, places.size);
    for (uint32_t u = 0; u < UNITS; u++) {
        const struct unit *unit = &read.units[u];
        assert_string_equal(unit->source, units[u].source);
        for (uint32_t i = 0; i < METHODS; i++)
            assert_same_method(&unit->methods[i], &methods[u][i]);
        for (uint32_t i = 0; i < VARIABLES; i++)
            assert_int_equal(unit->variables[i].content_hash, variables[u][i].content_hash);
        struct reader reader = reader_over(unit->fingerprints, unit->fingerprints_size);
        struct fingerprint fingerprint;
        const char *stored;
        assert_true(fingerprint_read(&reader, &fingerprint, &stored));
        assert_int_equal(fingerprint.pair.value, u / 2);
        assert_int_equal(fingerprint_read(&reader, &fingerprint, &stored), u == 0);
    }
    unit_list_free(&read);
    buffer_free(&storage);
    buffer_free(&facts);
}

static void a_method_is_found_in_any_order(void **state) {
    (void)state;
    struct buffer facts = written();
    struct fact_reader reader = fact_reader_over(facts.bytes, facts.size);
    reader.room = malloc(reader.room_size);
    struct method_fact fact;
    struct method_name name;
    for (int round = 0; round < 1000; round++) {
        uint32_t index = random_below(ENTRIES);
        const struct unit *unit;
        const struct unit_method *method = unit_list_find(&list, rows[index].key, &unit);
        assert_true(facts_find(&reader, index, &fact, &name));
        assert_memory_equal(&fact, &rows[index], sizeof fact);
        assert_string_equal(name.name, method->name);
        assert_string_equal(name.source, method->flags & UNIT_LOCAL ? unit->source : "");
    }
    assert_false(facts_find(&reader, ENTRIES, &fact, &name));
    free(reader.room);
    buffer_free(&facts);
}

static bool expands(const uint8_t *bytes, size_t size) {
    struct buffer strings = {0};
    struct unit_list read;
    uint8_t *room = malloc(condensed_places_size(bytes, size) + 1);
    bool is_taken = !units_expand("sample", bytes, size, &strings, room, &read);
    if (is_taken)
        unit_list_free(&read);
    free(room);
    buffer_free(&strings);
    return is_taken;
}

static void damage_stays_in_bounds(void **state) {
    (void)state;
    struct buffer bytes = {0};
    units_condense(&list, reader_over(places.bytes, places.size), &(struct buffer){0}, &bytes);
    assert_true(expands(bytes.bytes, bytes.size));
    for (size_t at = 0; at < bytes.size; at++) {
        assert_false(expands(bytes.bytes, at));
        uint8_t change = (uint8_t)(1 + random_below(255));
        bytes.bytes[at] ^= change;
        expands(bytes.bytes, bytes.size);
        bytes.bytes[at] ^= change;
    }
    buffer_free(&bytes);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(units_and_places_come_back),
                                       cmocka_unit_test(a_method_is_found_in_any_order),
                                       cmocka_unit_test(damage_stays_in_bounds)};
    return cmocka_run_group_tests(tests, set_up, NULL);
}

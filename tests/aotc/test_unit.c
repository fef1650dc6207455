/* The encoding of units. */
#include "base/error.h"
#include "format/unit.h"
#include "tests/pagein/check.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

static const struct unit_site sites[] = {{3, R_X86_64_PLT32, false}, {200, R_X86_64_PC32, true}};
static const char *const inlined[] = {"helper", "main"};
static const struct unit_method methods[] = {
    {.name = "main",
     .signature = "i32 ()",
     .content_hash = 1,
     .assumed_hash = UINT64_MAX,
     .size = 300,
     .align_log2 = 4,
     .label_count = 5,
     .site_count = 2,
     .sites = sites,
     .inlined_count = 2,
     .inlined = inlined},
    {.name = "resolve", .signature = "ptr ()", .flags = UNIT_LOCAL, .pin = PIN_IFUNC_RESOLVER, .size = 8},
};
static const struct unit_variable variable = {
    .name = "counter", .size = UINT64_C(1) << 33, .content_hash = 2, .flags = UNIT_THREAD_LOCAL};

static void write_sample(uint64_t id, const char *source, struct buffer *out) {
    unit_write(&(struct unit){.id = id,
                              .source = source,
                              .opt_level = 2,
                              .method_count = 2,
                              .variable_count = 1,
                              .methods = methods,
                              .variables = &variable},
               out);
    assert_false(out->failed);
}

/* From a copy of the exact size, so that a sanitizer sees any read beyond it. */
static int parse_copy(const uint8_t *bytes, size_t size) {
    uint8_t *copy = malloc(size);
    memcpy(copy, bytes, size);
    struct unit_list list = {0};
    int status = unit_list_parse("sample.o", copy, size, &list);
    unit_list_free(&list);
    free(copy);
    return status;
}

static void reads_back_what_was_written(void **state) {
    (void)state;
    struct buffer bytes = {0}, again = {0};
    write_sample(7, "main.c", &bytes);
    struct unit_list list;
    assert_int_equal(unit_list_parse("sample.o", bytes.bytes, bytes.size, &list), 0);
    const struct unit_method *method = &list.units->methods[0];
    assert_string_equal(method->inlined[1], "main");
    assert_int_equal(method->assumed_hash, UINT64_MAX);
    assert_true(method->sites[1].offset == 200 && method->sites[1].type == R_X86_64_PC32 && method->sites[1].to_labels);
    assert_int_equal(list.units->variables->size, variable.size);
    unit_write(list.units, &again);
    assert_int_equal(again.size, bytes.size);
    assert_memory_equal(again.bytes, bytes.bytes, bytes.size);
    unit_list_free(&list);
    buffer_free(&bytes);
    buffer_free(&again);
}

static void finds_methods_in_concatenated_units(void **state) {
    (void)state;
    struct buffer bytes = {0};
    write_sample(9, "nine.c", &bytes);
    write_sample(7, "seven.c", &bytes);
    write_sample(9, "nine.c", &bytes);
    struct unit_list list;
    assert_int_equal(unit_list_parse("sample.o", bytes.bytes, bytes.size, &list), 0);
    const struct unit *unit;
    assert_string_equal(unit_list_find(&list, unit_key(7, 1), &unit)->name, "resolve");
    assert_string_equal(unit->source, "seven.c");
    assert_null(unit_list_find(&list, unit_key(7, 2), NULL));
    assert_null(unit_list_find(&list, unit_key(8, 0), NULL));
    unit_list_free(&list);

    write_sample(7, "other.c", &bytes);
    assert_int_equal(parse_copy(bytes.bytes, bytes.size), THAW_EFORMAT);
    assert_non_null(strstr(last_failure(), "share an id"));
    buffer_free(&bytes);
}

static void refuses_a_cut_or_newer_unit(void **state) {
    (void)state;
    struct buffer bytes = {0};
    write_sample(7, "main.c", &bytes);
    for (size_t size = 1; size < bytes.size; size++)
        assert_int_equal(parse_copy(bytes.bytes, size), THAW_EFORMAT);
    store32(bytes.bytes + 4, UNIT_VERSION + 1);
    assert_int_equal(parse_copy(bytes.bytes, bytes.size), THAW_EVERSION);
    assert_non_null(strstr(last_failure(), "upgrade Thaw"));
    buffer_free(&bytes);
}

static void damage_never_puts_a_site_outside_its_body(void **state) {
    (void)state;
    struct buffer bytes = {0};
    write_sample(7, "main.c", &bytes);
    for (size_t bit = 0; bit < 8 * bytes.size; bit++) {
        bytes.bytes[bit / 8] ^= 1 << bit % 8;
        struct unit_list list = {0};
        if (!unit_list_parse("sample.o", bytes.bytes, bytes.size, &list))
            for (const struct unit_method *at = list.units->methods; at < list.units->methods + 2; at++)
                for (uint32_t i = 0; i < at->site_count; i++)
                    assert_true(at->sites[i].offset + 4 <= at->size);
        unit_list_free(&list);
        bytes.bytes[bit / 8] ^= 1 << bit % 8;
    }
    buffer_free(&bytes);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_back_what_was_written),
        cmocka_unit_test(finds_methods_in_concatenated_units),
        cmocka_unit_test(refuses_a_cut_or_newer_unit),
        cmocka_unit_test(damage_never_puts_a_site_outside_its_body),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

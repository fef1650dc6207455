#include "base/bytes.h"
#include "base/quantity.h"
#include "tests/pagein/check.h"

#include <string.h>

static void test_what_people_type(void **state) {
    (void)state;
    static const struct {
        const char *(*parse)(const char *, uint64_t *);
        const char *text;
        uint64_t value;
    } cases[] = {{parse_size, "4096", 4096},
                 {parse_size, "64k", 65536},
                 {parse_size, " 64 KiB\r\n", 65536},
                 {parse_size, "64kb", 65536},
                 {parse_size, "1.5M", 1572864},
                 {parse_size, ".5G", 1 << 29},
                 {parse_size, "12 B", 12},
                 {parse_size, "0", 0},
                 {parse_count, "20", 20},
                 {parse_duration, "2", 2000000000},
                 {parse_duration, "0.25", 250000000},
                 {parse_duration, "250ms", 250000000},
                 {parse_duration, "1 min", 60000000000}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint64_t value = 1;
        assert_null(cases[i].parse(cases[i].text, &value));
        assert_int_equal(value, cases[i].value);
    }
}

static void test_refusals_name_the_cause(void **state) {
    (void)state;
    static const char *const cases[][2] = {{"", "not a size"},         {"K", "not a size"},
                                           {"-1", "not a size"},       {"1.5", "not a size"},
                                           {"64 KX", "not a size"},    {"1e6", "not a size"},
                                           {"64K 3", "not a size"},    {"1,5M", "comma"},
                                           {"99999999T", "too large"}, {"99999999999999999999", "too large"}};
    uint64_t value = 7;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_non_null(strstr(parse_size(cases[i][0], &value), cases[i][1]));
    assert_non_null(parse_count("2k", &value));
    assert_non_null(parse_duration("soon", &value));
    assert_int_equal(value, 7);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_what_people_type),
                                       cmocka_unit_test(test_refusals_name_the_cause)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

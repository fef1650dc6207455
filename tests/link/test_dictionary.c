#include "format/body/dictionary.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

enum { SAMPLE_COUNT = 200, SAMPLE_SIZE = 300, CAPACITY = 1024 };

static uint8_t bytes[SAMPLE_COUNT][SAMPLE_SIZE];
static uint32_t sizes[SAMPLE_COUNT];

static struct samples noise(void) {
    uint64_t state = 1;
    for (size_t i = 0; i < SAMPLE_COUNT; i++) {
        sizes[i] = SAMPLE_SIZE;
        for (size_t at = 0; at < SAMPLE_SIZE; at++) {
            state = state * UINT64_C(6364136223846793005) + 1;
            bytes[i][at] = (uint8_t)(state >> 56);
        }
    }
    return (struct samples){bytes[0], sizes, SAMPLE_COUNT};
}

static size_t train(struct samples samples, uint8_t *out, size_t size) {
    assert_true(dictionary_train(samples, out, &size));
    return size;
}

static void keeps_what_bodies_share_once(void **state) {
    (void)state;
    static const char shared[] = "a prologue that many share";
    struct samples samples = noise();
    for (size_t i = 0; i < SAMPLE_COUNT; i++)
        memcpy(&bytes[i][i], shared, sizeof shared);
    uint8_t first[CAPACITY], second[CAPACITY];
    size_t size = train(samples, first, CAPACITY);
    const uint8_t *found = memmem(first, size, shared, sizeof shared);
    assert_non_null(found);
    assert_null(memmem(found + 1, size - (size_t)(found + 1 - first), shared, sizeof shared));
    assert_int_equal(train(samples, second, CAPACITY), size);
    assert_memory_equal(first, second, size);
}

static void gives_nothing_for_too_little(void **state) {
    (void)state;
    uint8_t out[CAPACITY];
    struct samples samples = noise();
    assert_int_equal(train(samples, out, 3), 0);
    samples.count = 1;
    assert_int_equal(train(samples, out, CAPACITY), 0);
    samples.count = 0;
    assert_int_equal(train(samples, out, CAPACITY), 0);
    assert_int_equal(dictionary_size_for(100), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keeps_what_bodies_share_once),
        cmocka_unit_test(gives_nothing_for_too_little),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The inflater against zlib, on good streams of every kind and on damaged ones. */
#include "format/body/inflate.h"
#include "tests/pagein/check.h"

#include <stdlib.h>
#include <string.h>

#define ZLIB_CONST
#include <zlib.h>

enum { LARGEST = 100000 };

static uint8_t text[DICTIONARY_SIZE_LIMIT + LARGEST], stream[2 * LARGEST], expected[LARGEST];

/* Skewed bytes make long codes, and copies make matches at every distance. */
static void fill_text(size_t size) {
    for (size_t at = 0, alphabet = 1 + random_below(256); at < size;) {
        size_t distance = at ? 1 + random_below(random_below(at) + 1) : 0;
        for (size_t run = random_below(8) || !at ? 0 : random_below(random_below(400) + 1); run && at < size;
             run--, at++)
            text[at] = text[at - distance];
        if (at < size)
            text[at++] = (uint8_t)random_below(random_below(random_below(alphabet) + 1) + 1);
    }
}

static size_t deflate_text(struct dictionary dictionary, size_t size) {
    z_stream z = {.next_in = text + dictionary.size, .next_out = stream, .avail_out = sizeof stream};
    assert_int_equal(deflateInit2(&z, (int)random_below(10), Z_DEFLATED, -MAX_WBITS, 1 + (int)random_below(9),
                                  (int)random_below(Z_FIXED + 1)),
                     Z_OK);
    if (dictionary.size)
        deflateSetDictionary(&z, dictionary.bytes, (unsigned)dictionary.size);
    unsigned first = random_below(size);
    z.avail_in = first;
    deflate(&z, random_below(2) ? Z_SYNC_FLUSH : Z_NO_FLUSH);
    z.avail_in += size - first;
    assert_int_equal(deflate(&z, Z_FINISH), Z_STREAM_END);
    deflateEnd(&z);
    return z.total_out;
}

static size_t inflate_with_zlib(struct dictionary dictionary, size_t size, size_t capacity) {
    z_stream z = {.next_in = stream, .avail_in = (unsigned)size, .next_out = expected, .avail_out = (unsigned)capacity};
    inflateInit2(&z, -MAX_WBITS);
    if (dictionary.size)
        inflateSetDictionary(&z, dictionary.bytes, (unsigned)dictionary.size);
    bool ended = inflate(&z, Z_FINISH) == Z_STREAM_END;
    inflateEnd(&z);
    return ended ? z.total_out : 0;
}

/* In blocks of their exact sizes, so that AddressSanitizer sees any overrun. `must_match` bytes have to come out. */
static size_t inflate_exactly(struct dictionary dictionary, size_t size, size_t capacity, size_t must_match) {
    uint8_t *in = malloc(size + !size), *out = malloc(capacity + !capacity);
    size_t count = in && out ? inflate_raw(memcpy(in, stream, size), size, dictionary, out, capacity) : 0;
    bool matches = !must_match || (count == must_match && !memcmp(out, expected, count));
    free(in);
    free(out);
    assert_true(matches);
    return count;
}

static void test_it_agrees_with_zlib(void **state) {
    (void)state;
    for (int round = 0; round < 600; round++) {
        struct dictionary dictionary = {text, random_below(2) * random_below(DICTIONARY_SIZE_LIMIT + 1)};
        size_t size = 1 + random_below(round % 20 ? 2000 : LARGEST);
        fill_text(dictionary.size + size);
        size_t packed = deflate_text(dictionary, size);
        memcpy(expected, text + dictionary.size, size);
        inflate_exactly(dictionary, packed, size, size);
        assert_int_equal(inflate_exactly(dictionary, packed, size - 1, 0), 0);
        assert_int_equal(inflate_exactly(dictionary, random_below(packed), size, 0), 0);
        for (int flip = 0; flip < 10; flip++) {
            stream[random_below(random_below(packed) + 1)] ^= 1 << random_below(8);
            inflate_exactly(dictionary, packed, size, inflate_with_zlib(dictionary, packed, size));
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_it_agrees_with_zlib)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

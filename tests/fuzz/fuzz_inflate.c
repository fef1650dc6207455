/* The inflater, against zlib: whatever zlib inflates, it inflates alike. The first byte sizes the dictionary. */
#include "format/body/inflate.h"
#include "tests/fuzz/fuzz.h"

#define ZLIB_CONST
#include <zlib.h>

enum { CAPACITY = 4096 };

/* 0 if zlib refuses the stream. */
static size_t inflate_by_zlib(struct reader input, struct dictionary dictionary, uint8_t *out) {
    z_stream stream = {.next_in = input.at, .avail_in = reader_left(&input), .next_out = out, .avail_out = CAPACITY};
    bool inflated = inflateInit2(&stream, -MAX_WBITS) == Z_OK &&
                    inflateSetDictionary(&stream, dictionary.bytes, dictionary.size) == Z_OK &&
                    inflate(&stream, Z_FINISH) == Z_STREAM_END;
    inflateEnd(&stream);
    return inflated ? stream.total_out : 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    struct reader input = reader_over(bytes, size);
    size_t dictionary_size = read8(&input);
    uint8_t *words = allocate(dictionary_size), expected[CAPACITY];
    for (size_t i = 0; i < dictionary_size; i++)
        words[i] = (uint8_t)i;
    struct dictionary dictionary = {words, dictionary_size};
    size_t count = inflate_by_zlib(input, dictionary, expected), capacity = count ? count : CAPACITY;
    uint8_t *out = allocate(capacity);
    size_t ours = inflate_raw(input.at, reader_left(&input), dictionary, out, capacity);
    assert(ours <= capacity);
    if (count) {
        assert(ours == count && !memcmp(out, expected, count));
        assert(!inflate_raw(input.at, reader_left(&input), dictionary, out + 1, count - 1));
    }
    free(out);
    free(words);
    return 0;
}

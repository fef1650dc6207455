/* Sizes, counts and durations. What is taken for a count must be the number that the C library reads. */
#include "base/quantity.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    char *text = string_of(bytes, size);
    uint64_t whole = strtoull(text + strcspn(text, "0123456789."), NULL, 10), count, amount;
    if (!parse_count(text, &count)) {
        assert(count == whole);
        assert(!parse_size(text, &amount) && amount == count);
    }
    if (!parse_size(text, &amount))
        assert(amount >= whole);
    if (!parse_duration(text, &amount))
        assert(amount / 1000000 >= whole);
    free(text);
    return 0;
}

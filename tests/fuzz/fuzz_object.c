/* Objects, through the whole loader: sections, symbols, units, relocations, unwind records and stack maps. */
#include "base/hash.h"
#include "format/condensed_units.h"
#include "format/object.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

static bool expand(const uint8_t *bytes, size_t size, struct buffer *names, struct buffer *places,
                   struct unit_list *out) {
    return !units_expand("input", bytes, size, names, buffer_make_room(places, condensed_places_size(bytes, size)),
                         out);
}

/* No seed holds condensed units, so the input chooses a byte of these to damage. */
static void damage(struct buffer *condensed, uint64_t choice) {
    struct buffer names = {0}, places = {0};
    struct unit_list units;
    condensed->bytes[(choice >> 8) % condensed->size] = (uint8_t)choice;
    if (expand(condensed->bytes, condensed->size, &names, &places, &units))
        unit_list_free(&units);
    buffer_free(&names);
    buffer_free(&places);
}

/* Condensing what was expanded changes nothing more. */
static void check_round_trip(const struct unit_list *units) {
    struct buffer names = {0}, condensed = {0}, second = {0};
    struct unit_list again;
    units_condense(units, reader_over(NULL, 0), &names, &condensed);
    int status = units_expand("condensed", condensed.bytes, condensed.size, &names, NULL, &again);
    assert(!status && again.count == units->count);
    names.size = 0;
    units_condense(&again, reader_over(NULL, 0), &names, &second);
    assert(second.size == condensed.size && !memcmp(second.bytes, condensed.bytes, second.size));
    unit_list_free(&again);
    damage(&condensed, hash_bytes(0, second.bytes, second.size));
    buffer_free(&names);
    buffer_free(&condensed);
    buffer_free(&second);
}

/* An input that is no object may be the units alone: as the link step takes them, or as it has condensed them. */
static void condense(const uint8_t *bytes, size_t size) {
    struct buffer names = {0}, places = {0};
    struct unit_list units;
    if (!unit_list_parse("input", bytes, size, &units) || expand(bytes, size, &names, &places, &units)) {
        check_round_trip(&units);
        unit_list_free(&units);
    }
    buffer_free(&names);
    buffer_free(&places);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    /* Anything else would go to the JIT, whose parser is LLVM's. */
    if (object_has_magic(bytes, size))
        load_without_running(bytes, size);
    else
        condense(bytes, size);
    return 0;
}

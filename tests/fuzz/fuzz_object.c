/* Objects, through the whole loader: sections, symbols, units, relocations, unwind records and stack maps. */
#include "format/object.h"
#include "tests/fuzz/fuzz.h"

/* An input that is no object may be the units alone, as the link step takes them. */
static void condense(const uint8_t *bytes, size_t size) {
    struct unit_list units, again;
    if (unit_list_parse("input", bytes, size, &units))
        return;
    struct buffer condensed = {0};
    unit_list_condense(bytes, size, &condensed);
    int status = unit_list_parse("condensed", condensed.bytes, condensed.size, &again);
    assert(!status && again.count == units.count && condensed.size <= size);
    unit_list_free(&again);
    unit_list_free(&units);
    buffer_free(&condensed);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    /* Anything else would go to the JIT, whose parser is LLVM's. */
    if (object_has_magic(bytes, size))
        load_without_running(bytes, size);
    else
        condense(bytes, size);
    return 0;
}

/* Objects, through the whole loader: sections, symbols, units, relocations, unwind records and stack maps. */
#include "format/object.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    /* Anything else would go to the JIT, whose parser is LLVM's. */
    if (object_has_magic(bytes, size))
        load_without_running(bytes, size);
    return 0;
}

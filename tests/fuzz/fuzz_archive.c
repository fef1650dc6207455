/* Archives, and the loader's choice of their members. */
#include "format/archive.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    if (archive_has_magic(bytes, size))
        load_without_running(bytes, size);
    return 0;
}

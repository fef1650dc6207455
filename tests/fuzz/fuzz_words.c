/* Text that names files: response files, and the linker scripts that stand in for libraries. */
#include "base/command.h"
#include "loader/input/linker_script.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    char *text = string_of(bytes, size);
    struct command command = {0};
    command_add_quoted(&command, text);
    assert(command_count(&command) <= (size + 1) / 2);
    command_free(&command);

    struct buffer names = {0};
    read_linker_script(text, &names);
    assert(names.size <= size && (!names.size || !names.bytes[names.size - 1]));
    buffer_free(&names);
    free(text);
    return 0;
}

/* Profiles: any bytes as a profile's text, and as a method's name, which a profile must then hold. */
#include "format/profile.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    struct profile profile = {0};
    profile_parse(&profile, bytes, size);
    char *name = string_of(bytes, size), *source = string_of(bytes + size / 2, size - size / 2);
    struct method_name method = {name, source};
    assert(!profile_sort(&profile));
    profile_has(&profile, method);
    profile_add(&profile, method);
    assert(!profile_sort(&profile));
    assert(!*name || profile_has(&profile, method));
    free(name);
    free(source);
    profile_free(&profile);
    return 0;
}

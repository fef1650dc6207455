/* Loads a function, calls it, replaces it, and gives its memory back. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <thaw/thaw.h>

static void check(int status) {
    if (status) {
        fprintf(stderr, "%s\n", thaw_error());
        exit(1);
    }
}

int main(void) {
    const char *first = "define i32 @scale(i32 %x) { %y = mul i32 %x, 2  ret i32 %y }";
    const char *second = "define i32 @scale(i32 %x) { %y = mul i32 %x, 3  ret i32 %y }";
    thaw_module *module, *version;

    check(thaw_load_bytes(first, strlen(first), NULL, &module));
    int (*scale)(int) = thaw_symbol(module, "scale");
    printf("loaded: %d\n", scale(7));

    check(thaw_load_bytes(second, strlen(second), NULL, &version));
    check(thaw_replace(scale, thaw_symbol(version, "scale"), NULL));
    check(thaw_unload(version)); /* it lives on for as long as it stands in */
    printf("replaced: %d\n", scale(7));

    check(thaw_trim());
    printf("trimmed to %d bytes of code\n", (int)thaw_statistic("resident_bytes"));
    printf("paged back in: %d\n", scale(7));
    check(thaw_unload(module));
}

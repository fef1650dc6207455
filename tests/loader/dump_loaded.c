/*
 * dump-loaded IMAGE FILE...: loads each file as a global module. Then copies every movable method's instructions, as
 * they lie in memory, to IMAGE at their distance from the first, and prints the method's stub, entry, code and size.
 */
#include "format/table.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <thaw/thaw.h>

enum { FDE_RANGE = 12, IMAGE_SIZE = 8 << 20, INT3 = 0xcc };

const uint8_t *_Unwind_Find_FDE(uintptr_t pc, void *bases[3]);

static uint8_t image[IMAGE_SIZE];
static uintptr_t start = UINTPTR_MAX, end;

static const struct entry *entry_of(const thaw_method_info *info) {
    return (const struct entry *)stub_entry_address(info->method, (uintptr_t)info->method);
}

static int measure(void *unused, const thaw_method_info *info) {
    (void)unused;
    int status = info->state == THAW_PINNED ? 0 : thaw_advise(info->method, THAW_PREFETCH);
    if (!status && info->state != THAW_PINNED) {
        uintptr_t code = entry_of(info)->target;
        start = code < start ? code : start;
        end = code + info->code_size > end ? code + info->code_size : end;
    }
    return status;
}

/* The unwind record tells where the instructions end and the switch tables begin. */
static int dump(void *unused, const thaw_method_info *info) {
    (void)unused;
    if (info->state == THAW_PINNED)
        return 0;
    void *bases[3];
    uintptr_t code = entry_of(info)->target;
    const uint8_t *fde = _Unwind_Find_FDE(code, bases);
    uint32_t size = fde ? load32(fde + FDE_RANGE) : 0;
    memcpy(image + (code - start), (const void *)code, size);
    printf("%p %p %#" PRIxPTR " %#" PRIx32 "\n", info->method, (const void *)entry_of(info), code, size);
    return 0;
}

int main(int argc, char **argv) {
    const char *const libraries[] = {"-lm", "-lstdc++", NULL};
    thaw_load_options options = {.size = sizeof options, .flags = THAW_GLOBAL, .arguments = libraries};
    int status = 0;
    for (int i = 2; !status && i < argc; i++)
        status = thaw_load(argv[i], &options, NULL);
    if (status || thaw_each_method(NULL, measure, NULL) || end - start > IMAGE_SIZE) {
        fprintf(stderr, "cannot dump it: %s\n", thaw_error());
        return 1;
    }
    memset(image, INT3, end - start);
    thaw_each_method(NULL, dump, NULL);
    FILE *file = fopen(argv[1], "wb");
    return !file || !fwrite(image, end - start, 1, file) + fclose(file);
}

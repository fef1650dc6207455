#include "aotc/link/forecast.h"

#include "format/hot_code.h"

#include <inttypes.h>

enum {
    /* What the first page-in makes resident: the pager's code, stack and scratch memory, and the dictionary. */
    FIRST_PAGE_IN_COST = 64 << 10,
    /* What a body in the zone takes beyond its code: its unwind record and rows, its padding and its state. */
    BODY_COST = 200,
    /* Without a profile, the guess is that one part in this many runs. In real programs it is a tenth to a half. */
    SHARE_THAT_RUNS = 3,
};

static uint64_t in_kib(uint64_t bytes) {
    return (bytes + 512) / 1024;
}

static void forecast_with_profile(const char *name, const struct hot_code *code, uint64_t dormant_size,
                                  struct buffer *out) {
    uint64_t before = resident_as_linked(code) + dormant_size, after = resident_when_packed(code);
    uint64_t saving = before > after ? before - after : 0;
    buffer_printf(out, "%s: should save %" PRIu64 " KiB of memory in a process that keeps to the profile\n", name,
                  in_kib(saving));
    if (saving <= FIRST_PAGE_IN_COST)
        buffer_printf(out, "%s: packing loses in any other, since the first page-in costs %d KiB; leave it mapped\n",
                      name, FIRST_PAGE_IN_COST >> 10);
}

/* Code that runs is scattered, so as it was linked all of it is resident. But that memory is shared. */
static void forecast_without_profile(const char *name, const struct hot_code *code, uint32_t method_count,
                                     struct buffer *out) {
    uint64_t before = code->cold_size;
    uint64_t after = (before + (uint64_t)method_count * BODY_COST) / SHARE_THAT_RUNS + FIRST_PAGE_IN_COST;
    if (after >= before) {
        buffer_printf(out, "%s: packing loses about %" PRIu64 " KiB of memory if a third of its code runs; %s\n", name,
                      in_kib(after - before), before > FIRST_PAGE_IN_COST ? "pack with --keep" : "leave it mapped");
        return;
    }
    buffer_printf(out, "%s: should save about %" PRIu64 " KiB of memory if a third of its code runs\n", name,
                  in_kib(before - after));
    buffer_printf(out, "%s: packing loses if %" PRIu64 " processes run it at once; for those, pack with --keep\n", name,
                  before / after + 1);
}

void describe_forecast(const char *name, const struct linked_module *module, struct profile *keep,
                       const struct pack_result *result, struct buffer *out) {
    struct hot_code code = {0};
    for (uint32_t i = 0; i < module->method_count; i++)
        hot_code_add(&code, &module->methods[i].fact, profile_has(keep, module->methods[i].name));
    if (result->kept_count)
        forecast_with_profile(name, &code, result->dormant_count * sizeof(struct entry), out);
    else
        forecast_without_profile(name, &code, module->method_count, out);
    if (module->header.version < LINKED_VERSION)
        buffer_printf(out, "%s: an earlier Thaw linked it; link it again, and packing gains more\n", name);
    out->failed |= code.windows.failed;
    buffer_free(&code.windows);
}

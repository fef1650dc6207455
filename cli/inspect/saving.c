#include "cli/inspect/saving.h"

#include "base/error.h"
#include "format/body/dictionary.h"
#include "format/hot_code.h"

#include <stdlib.h>
#include <string.h>

static bool is_kept(const struct census *census, struct profile *profile, struct method_name name, bool packed) {
    return profile ? profile_has(profile, name) : census->module.header.token_limit && !packed;
}

bool is_hot(const struct census *census, struct profile *profile, const struct census_method *method) {
    struct method_name name = {method->name, method->is_local ? method->source : ""};
    return !method->pin && is_kept(census, profile, name, !strcmp(method->state, "packed"));
}

/* The tokens of the cold bodies, as `thaw pack` would have them but for the labels, which are left null. */
struct cold_bodies {
    struct buffer tokens, sizes, labels;
};

static int add_mapped(const struct linked_module *module, uint32_t index, struct cold_bodies *cold) {
    struct body_view view;
    int status = module_read_mapped(module, index, &view);
    if (status)
        return status;
    size_t bound = record_token_bound(&view.shape);
    uint8_t *room = buffer_extend(&cold->tokens, bound);
    cold->labels.size = 0;
    if (!(view.place.labels.bytes = buffer_extend(&cold->labels, 8 * (size_t)view.shape.label_count)) || !room)
        return fail_out_of_memory();
    cold->tokens.size -= bound - record_encode(&view, module->anchor, room);
    return 0;
}

static int add_cold(const struct linked_module *module, uint32_t index, struct cold_bodies *cold) {
    size_t before = cold->tokens.size;
    int status = module->methods[index].packed ? module_read_packed(module, index, &cold->tokens)
                                               : add_mapped(module, index, cold);
    buffer_append32(&cold->sizes, (uint32_t)(cold->tokens.size - before));
    return status;
}

static int measure_store(const struct cold_bodies *cold, uint64_t *size) {
    struct samples samples = {cold->tokens.bytes, BUFFER_ITEMS(&cold->sizes, uint32_t),
                              BUFFER_COUNT(&cold->sizes, uint32_t)};
    size_t capacity = dictionary_size_for_file(cold->tokens.size);
    struct compressor *compressor = malloc(COMPRESSOR_SIZE);
    /* Holds the dictionary until the compressor has copied it, and then each record. */
    uint8_t *room = malloc(capacity + record_packed_bound(cold->tokens.size));
    bool has_memory = compressor && room && !cold->tokens.failed && !cold->sizes.failed &&
                      dictionary_train(samples, room, &capacity) &&
                      compressor_prime(compressor, (struct dictionary){room, capacity});
    const uint8_t *tokens = cold->tokens.bytes;
    *size = capacity;
    for (size_t i = 0; has_memory && i < samples.count; tokens += samples.sizes[i++])
        *size += record_compress_best(tokens, samples.sizes[i], 0, compressor, room);
    free(room);
    free(compressor);
    return has_memory ? 0 : fail_out_of_memory();
}

static int estimate_linked(const struct census *census, struct profile *profile, struct saving *out) {
    const struct linked_module *module = &census->module;
    struct cold_bodies cold = {0};
    struct hot_code code = {0};
    uint64_t dropped_records = 0;
    int status = 0;
    for (uint32_t i = 0; !status && i < module->method_count; i++) {
        const struct linked_method *method = &module->methods[i];
        bool kept = is_kept(census, profile, method->name, method->packed);
        hot_code_add(&code, &method->fact, kept);
        if (!kept) {
            dropped_records += method->packed ? 0 : method->record_size;
            status = add_cold(module, i, &cold);
        }
    }
    if (!status)
        status = code.windows.failed ? fail_out_of_memory() : measure_store(&cold, &out->store_size);
    out->memory_before = resident_as_linked(&code);
    out->memory_after = resident_when_packed(&code);
    out->file_saving = (int64_t)(code.cold_size + dropped_records - out->store_size);
    struct buffer *buffers[] = {&cold.tokens, &cold.sizes, &cold.labels, &code.windows};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_free(buffers[i]);
    return status;
}

int estimate_saving(const struct census *census, struct profile *profile, struct saving *out) {
    *out = (struct saving){0};
    if (census->module.method_count)
        return estimate_linked(census, profile, out);
    FOR_EACH (const struct census_method, method, &census->methods) {
        out->memory_before += method->pin ? 0 : method->size;
        out->memory_after += is_hot(census, profile, method) ? method->size : 0;
    }
    return 0;
}

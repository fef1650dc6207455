/*
 * Packs a linked module, for `thaw pack`. It turns every body into tokens, whether the body is mapped or packed now.
 * Cold bodies are then compressed, and kept ones are decoded above the original bodies. The original addresses stay
 * vacant, because the debug information of cold bodies refers to them and must never describe the wrong code.
 * The table may get a new order too: see table_plan.h.
 */
#include "aotc/link/pack.h"

#include "aotc/link/table_plan.h"
#include "base/digest.h"
#include "base/error.h"
#include "format/body/dictionary.h"

#include <stdlib.h>
#include <string.h>

enum { GAP_LIMIT = 64 << 20 };

struct body {
    const struct linked_method *method;
    size_t tokens, token_size;
    struct body_shape shape;
    /* Where its symbol is and will be: a cold body's stays at the original address. */
    uint64_t original, old_address, new_address;
    bool kept;
};

struct packer {
    struct linked_module *module;
    const struct image *image;
    struct module_parts parts;
    struct pointers pointers;
    struct unwind_table unwind;
    struct table_plan plan;
    struct body *bodies;  /* by the methods' old indexes */
    struct body **sorted; /* by their original addresses */
    uint64_t kept_address;
    struct buffer tokens, kept, open_stubs, store, facts;
    struct buffer code, labels, sites; /* of the current body */
    uint32_t last_site;
    uint32_t dictionary_size, token_limit;
    struct compressor *compressor;
};

static int damaged_body(const struct packer *packer) {
    return image_damaged(packer->image, "a body does not match its description");
}

static uint8_t *scratch(struct buffer *buffer, size_t size) {
    buffer->size = 0;
    return buffer_extend(buffer, size);
}

static uint64_t at_anchor(const struct packer *packer, int32_t offset) {
    return packer->module->anchor + (uint64_t)offset;
}

/* ---- Reading ---- */

static int encode_mapped(struct packer *packer, uint32_t index) {
    struct body_view view;
    int status = module_read_mapped(packer->module, index, &view);
    if (status)
        return status;
    packer->bodies[index].old_address = view.place.code.address;
    size_t bound = record_token_bound(&view.shape);
    uint8_t *tokens = buffer_extend(&packer->tokens, bound);
    view.place.labels.bytes = scratch(&packer->labels, 8 * view.shape.label_count);
    if (!tokens || !view.place.labels.bytes)
        return fail_out_of_memory();
    if (!pointers_read(&packer->pointers, view.place.labels.address, view.shape.label_count, view.place.labels.bytes))
        return damaged_body(packer);
    size_t size = record_encode(&view, packer->module->anchor, tokens);
    packer->tokens.size -= bound - size;
    return size ? 0 : damaged_body(packer);
}

static int read_body(struct packer *packer, uint32_t index) {
    const struct linked_method *method = &packer->module->methods[index];
    struct body *body = packer->sorted[index] = &packer->bodies[index];
    uint64_t original = at_anchor(packer, method->fact.code);
    *body = (struct body){method, packer->tokens.size, .original = original, .old_address = original};
    if (original < packer->parts.vacant->sh_addr || original + method->fact.code_size > packer->parts.store->sh_addr)
        return damaged_body(packer);
    int status =
        method->packed ? module_read_packed(packer->module, index, &packer->tokens) : encode_mapped(packer, index);
    if (status)
        return status;
    body->token_size = packer->tokens.size - body->tokens;
    return record_shape(packer->tokens.bytes + body->tokens, body->token_size, &body->shape) ? 0 : damaged_body(packer);
}

static int read_module(struct packer *packer) {
    uint32_t count = packer->module->method_count;
    packer->bodies = calloc(count, sizeof *packer->bodies);
    packer->sorted = calloc(count, sizeof(struct body *));
    packer->compressor = malloc(COMPRESSOR_SIZE);
    if (!packer->bodies || !packer->sorted || !packer->compressor)
        return fail_out_of_memory();
    int status = find_parts(packer->image, &packer->parts);
    if (!status)
        status = pointers_open(packer->image, &packer->pointers);
    if (!status)
        status = unwind_read(packer->image, &packer->unwind);
    for (uint32_t i = 0; !status && i < count; i++)
        status = read_body(packer, i);
    return status ? status : table_plan_start(packer->module, &packer->pointers, &packer->plan);
}

/* ---- Placing ---- */

static int by_original(const void *left, const void *right) {
    const struct body *a = *(struct body *const *)left, *b = *(struct body *const *)right;
    if (a->original != b->original)
        return a->original < b->original ? -1 : 1;
    return (a->shape.code_size > b->shape.code_size) - (a->shape.code_size < b->shape.code_size);
}

/* Methods that the linker folded share a body and its FDE, so they are kept together or not at all. */
static void place_shared_body(struct packer *packer, struct body **sharers, size_t count, struct profile *keep) {
    bool kept = false;
    uint64_t alignment = 1;
    for (size_t i = 0; i < count; i++) {
        kept |= profile_has(keep, sharers[i]->method->name);
        if ((uint64_t)1 << sharers[i]->shape.align_log2 > alignment)
            alignment = (uint64_t)1 << sharers[i]->shape.align_log2;
    }
    const struct body *body = sharers[0];
    /* A byte between two bodies tells the end of one from the start of the next, in debug information. */
    uint64_t offset = align_up(packer->kept.size + (packer->kept.size != 0), alignment);
    for (size_t i = 0; i < count; i++) {
        sharers[i]->kept = kept;
        sharers[i]->new_address = kept ? packer->kept_address + offset : body->original;
    }
    if (!kept)
        return;
    size_t added = offset + body->shape.code_size - packer->kept.size;
    uint8_t *room = buffer_extend(&packer->kept, added);
    if (room)
        memset(room, INT3, added);
    struct unwind_row row = {body->new_address, at_anchor(packer, body->method->fact.fde)};
    if (body->shape.fde_size)
        buffer_append(&packer->unwind.rows, &row, sizeof row);
}

/* perf looks for the lines of native code as far below the kept bodies as it lies below them in the file, and must not
 * find the packed bodies' there. */
static uint64_t gap_before_kept(const struct packer *packer) {
    const Elf64_Phdr *data = packer->parts.data_segment;
    uint64_t gap = data->p_vaddr + data->p_filesz - image_segment(packer->image, PT_LOAD)->p_vaddr;
    return gap < GAP_LIMIT ? gap : GAP_LIMIT;
}

/* Kept bodies stay in the linker's order, in which callers and callees tend to be neighbours. */
static int place_bodies(struct packer *packer, struct profile *keep) {
    size_t count = packer->module->method_count;
    struct body **sorted = packer->sorted;
    qsort(sorted, count, sizeof(struct body *), by_original);
    uint64_t homes_end = sorted[count - 1]->original + sorted[count - 1]->shape.code_size + 1;
    packer->kept_address = align_up(homes_end + gap_before_kept(packer), IMAGE_PAGE_SIZE);

    const struct unwind_row *first_body = unwind_row_from(&packer->unwind, packer->parts.vacant->sh_addr);
    if (first_body)
        packer->unwind.rows.size = (size_t)((const uint8_t *)first_body - packer->unwind.rows.bytes);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && !by_original(&sorted[first], &sorted[end]))
            end++;
        place_shared_body(packer, &sorted[first], end - first, keep);
    }
    return keep->text.failed || packer->kept.failed || packer->unwind.rows.failed ? fail_out_of_memory() : 0;
}

/* They apply to debug information of the module as it was linked, and as it was packed last. */
static int list_moves(const struct packer *packer, struct layout_change *change) {
    struct buffer *moves = &change->moves;
    for (const struct body *body = packer->bodies; body < packer->bodies + packer->module->method_count; body++) {
        struct move move = {body->original, body->shape.code_size, body->new_address};
        buffer_append(moves, &move, sizeof move);
        move.home = body->old_address;
        change->had_moved |= move.home != body->original;
        if (move.home != body->original)
            buffer_append(moves, &move, sizeof move);
    }
    moves_sort(moves);
    return moves->failed ? fail_out_of_memory() : 0;
}

/* ---- The table ---- */

static void list_site(void *context, struct body_part code, uint32_t site, bool to_labels) {
    (void)code;
    struct packer *packer = context;
    uint8_t bytes[VARINT_MAX_SIZE];
    buffer_append(&packer->sites, bytes, (size_t)(put_site(bytes, packer->last_site, site, to_labels) - bytes));
    packer->last_site = site;
}

static void wake_callee(void *context, struct body_part code, uint32_t site, bool to_labels) {
    if (!to_labels)
        table_plan_note_site(&((struct packer *)context)->plan, code, site);
}

static void redirect_and_list_site(void *context, struct body_part code, uint32_t site, bool to_labels) {
    if (!to_labels)
        table_plan_redirect_site(&((struct packer *)context)->plan, code, site);
    list_site(context, code, site, to_labels);
}

/* Writes the FDE and the labels at their original addresses. For a cold body, that restores what the linker wrote. The
 * view has the sites that `note` lists. */
static int decode_body(struct packer *packer, const struct body *body, site_noter *note, struct body_view *view) {
    const struct method_fact *fact = &body->method->fact;
    uint64_t fde = at_anchor(packer, fact->fde);
    uint8_t *code = body->kept ? packer->kept.bytes + (body->new_address - packer->kept_address)
                               : scratch(&packer->code, body->shape.code_size);
    uint8_t *labels = scratch(&packer->labels, 8 * body->shape.label_count);
    if (!code || !labels)
        return fail_out_of_memory();
    *view = (struct body_view){body->shape, .place = {{code, body->new_address},
                                                      {labels, at_anchor(packer, fact->labels)},
                                                      {image_at(packer->image, fde, body->shape.fde_size), fde}}};
    packer->sites.size = packer->last_site = 0;
    if (!view->place.fde.bytes ||
        !record_decode_sites(packer->tokens.bytes + body->tokens, body->token_size, packer->module->anchor,
                             &view->place, &(struct site_watcher){note, packer}) ||
        !pointers_write(&packer->pointers, view->place.labels.address, body->shape.label_count, labels))
        return damaged_body(packer);
    view->sites = packer->sites.bytes;
    view->sites_size = packer->sites.size;
    return packer->sites.failed ? fail_out_of_memory() : 0;
}

/* Appends to `tokens` those that name the body's callees by their new indexes. */
static int encode_anew(struct packer *packer, struct body *body, struct buffer *tokens) {
    struct body_view view;
    int status = decode_body(packer, body, redirect_and_list_site, &view);
    if (status)
        return status;
    body->tokens = tokens->size;
    uint8_t *room = buffer_extend(tokens, record_token_bound(&view.shape));
    if (!room)
        return fail_out_of_memory();
    body->token_size = record_encode(&view, packer->module->anchor, room);
    tokens->size = body->tokens + body->token_size;
    return body->token_size ? 0 : damaged_body(packer);
}

static int arrange_table(struct packer *packer) {
    uint32_t count = packer->module->method_count;
    int status = 0;
    for (uint32_t i = 0; !status && i < count; i++) {
        if (!packer->bodies[i].kept)
            continue;
        table_plan_keep(&packer->plan, i);
        status = decode_body(packer, &packer->bodies[i], wake_callee, &(struct body_view){0});
    }
    if (status || (status = table_plan_apply(&packer->plan, &packer->open_stubs)))
        return status;
    struct buffer tokens = {0};
    for (uint32_t i = 0; !status && i < count; i++)
        status = encode_anew(packer, &packer->bodies[i], &tokens);
    buffer_free(&packer->tokens);
    packer->tokens = tokens;
    return status;
}

static struct body *body_of_new_index(const struct packer *packer, uint32_t index) {
    return &packer->bodies[packer->plan.old_index[index]];
}

/* The facts have a row for each entry, in the table's order. Those of an older version are made smaller too. */
static int arrange_facts(struct packer *packer) {
    const struct linked_module *module = packer->module;
    if (!table_plan_reorders(&packer->plan) && load32(module->facts) == FACTS_VERSION) {
        buffer_append(&packer->facts, module->facts, module->header.facts.size);
        return packer->facts.failed ? fail_out_of_memory() : 0;
    }
    struct method_fact *rows = calloc(module->method_count, sizeof *rows);
    if (!rows)
        return fail_out_of_memory();
    for (uint32_t i = 0; i < module->method_count; i++)
        rows[i] = body_of_new_index(packer, i)->method->fact;
    int status = facts_write(rows, module->method_count, &module->units, module->described.sections, &packer->facts);
    free(rows);
    return status;
}

/* ---- Writing ---- */

static int train_dictionary(struct packer *packer) {
    struct buffer cold = {0}, sizes = {0};
    for (uint32_t i = 0; i < packer->module->method_count; i++) {
        const struct body *body = body_of_new_index(packer, i);
        if (body->kept)
            continue;
        buffer_append(&cold, packer->tokens.bytes + body->tokens, body->token_size);
        buffer_append32(&sizes, (uint32_t)body->token_size);
    }
    size_t capacity = dictionary_size_for_file(cold.size);
    uint8_t *room = buffer_extend(&packer->store, capacity);
    bool failed = !room || cold.failed || sizes.failed;
    struct samples samples = {cold.bytes, BUFFER_ITEMS(&sizes, uint32_t), BUFFER_COUNT(&sizes, uint32_t)};
    failed = failed || !dictionary_train(samples, room, &capacity) ||
             !compressor_prime(packer->compressor, (struct dictionary){room, capacity});
    packer->store.size = packer->dictionary_size = failed ? 0 : (uint32_t)capacity;
    buffer_free(&cold);
    buffer_free(&sizes);
    return failed ? fail_out_of_memory() : 0;
}

static int store_mapped(struct packer *packer, const struct body *body, uint32_t index) {
    struct body_view view;
    int status = decode_body(packer, body, list_site, &view);
    if (!status)
        append_mapped_record(&packer->store, &view, packer->module->anchor, index);
    return !status && packer->store.failed ? fail_out_of_memory() : status;
}

static int store_packed(struct packer *packer, const struct body *body, uint32_t index) {
    size_t bound = record_packed_bound(body->token_size);
    uint8_t *room = buffer_extend(&packer->store, bound);
    const uint8_t *tokens = packer->tokens.bytes + body->tokens;
    size_t size = room ? record_compress_best(tokens, body->token_size, index, packer->compressor, room) : 0;
    if (!size)
        return fail_out_of_memory();
    packer->store.size -= bound - size;
    if (body->token_size > packer->token_limit)
        packer->token_limit = (uint32_t)body->token_size;
    return 0;
}

static int write_method(struct packer *packer, uint32_t index) {
    const struct body *body = body_of_new_index(packer, index);
    const struct linked_module *module = packer->module;
    uint64_t entry = index * sizeof(struct entry), stub = body->method->stub;
    bool is_dormant = packer->plan.entries[packer->plan.old_index[index]].state == METHOD_DORMANT;
    uint64_t target = body->kept ? body->new_address : is_dormant ? 0 : stub - STUB_CALL_SIZE;
    store64(module->table + entry,
            linked_arg((int32_t)(stub - module->anchor), (uint32_t)packer->store.size, !body->kept));
    pointers_write(&packer->pointers, module->anchor + entry + offsetof(struct entry, target), 1, &target);
    return body->kept ? store_mapped(packer, body, index) : store_packed(packer, body, index);
}

/* The store says where each body lies, so it tells any two layouts apart. */
static int derive_build_id(const struct packer *packer, struct buffer *id) {
    struct contents linked = linked_build_id(packer->module);
    struct digest digest = digest_bytes((struct digest){0}, linked.bytes, linked.size);
    digest = digest_bytes(digest, packer->store.bytes, packer->store.size);
    for (size_t size = image_build_id(packer->image).size; id->size < size && !id->failed;) {
        digest = digest_bytes(digest, "", 1);
        size_t missing = size - id->size;
        buffer_append(id, &digest, missing < sizeof digest ? missing : sizeof digest);
    }
    return id->failed ? fail_out_of_memory() : 0;
}

static int write_packed(const struct packer *packer, struct pack_result *out) {
    const struct linked_module *module = packer->module;
    for (uint32_t i = 0; i < module->method_count; i++) {
        const struct body *body = &packer->bodies[i];
        out->kept_count += body->kept;
        out->dormant_count += packer->plan.entries[i].state == METHOD_DORMANT;
        *(body->kept ? &out->kept_size : &out->cold_size) += body->shape.code_size;
    }
    out->store_size = packer->store.size;
    struct layout layout = {
        .version = module->header.version,
        .bodies_address = packer->kept_address,
        .bodies = {packer->kept.bytes, packer->kept.size},
        .open_stubs = {packer->open_stubs.bytes, packer->open_stubs.size},
        .store = {packer->store.bytes, packer->store.size},
        .facts = {packer->facts.bytes, packer->facts.size},
        .linked_id = linked_build_id(module),
        .unwind = &packer->unwind,
        .zone_size = module->header.zone_size,
        .joining_size = module->header.reserve.size - module->header.zone_size,
        .dictionary_size = packer->dictionary_size,
        .token_limit = packer->token_limit,
        .pinned_count = module->header.pinned_count,
        .awake_count = packer->plan.awake_count,
        .mapped_limit = packer->plan.mapped_limit,
    };
    struct buffer file = {0};
    struct image packed;
    int status = write_module(packer->image, &layout, &file);
    if (!status)
        status = image_open(packer->image->file, file.bytes, file.size, &packed);
    if (!status)
        status = follow_bodies(&packed, &packed, &out->change, &out->file);
    buffer_free(&file);
    return status;
}

static void free_packer(struct packer *packer) {
    buffer_free(&packer->pointers.relocations);
    table_plan_free(&packer->plan);
    free(packer->bodies);
    free(packer->sorted);
    free(packer->compressor);
    struct buffer *buffers[] = {&packer->unwind.rows, &packer->tokens,     &packer->kept,
                                &packer->store,       &packer->code,       &packer->labels,
                                &packer->sites,       &packer->open_stubs, &packer->facts};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_free(buffers[i]);
}

int pack_module(struct linked_module *module, const struct pack_options *options, struct pack_result *out) {
    *out = (struct pack_result){0};
    struct packer packer = {.module = module, .image = &module->image};
    int status = read_module(&packer);
    if (!status)
        status = place_bodies(&packer, options->keep);
    if (!status)
        status = arrange_table(&packer);
    if (!status)
        status = arrange_facts(&packer);
    if (!status)
        status = train_dictionary(&packer);
    for (uint32_t i = 0; !status && i < module->method_count; i++) {
        status = write_method(&packer, i);
        if (options->progress)
            options->progress(i + 1, module->method_count);
    }
    if (!status)
        status = list_moves(&packer, &out->change);
    if (!status)
        status = derive_build_id(&packer, &out->change.build_id);
    if (!status)
        status = write_packed(&packer, out);
    free_packer(&packer);
    return status;
}

void pack_result_free(struct pack_result *result) {
    buffer_free(&result->file);
    buffer_free(&result->change.moves);
    buffer_free(&result->change.build_id);
}

#include "pagein/zone/store.h"

#include "pagein/call/linked.h"
#include "pagein/zone/body.h"

#include <thaw/thaw.h>

static void make_readable(struct body_view *view) {
    view->place.code.bytes = (uint8_t *)view->place.code.address;
    view->place.labels.bytes = (uint8_t *)view->place.labels.address;
    view->place.fde.bytes = (uint8_t *)view->place.fde.address;
}

int store_encode(const struct body_view *view, uintptr_t anchor, struct tokens *out) {
    uint8_t *bytes = scratch_get(SCRATCH_TOKENS, record_token_bound(&view->shape));
    if (!bytes)
        return THAW_ENOMEM;
    *out = (struct tokens){bytes, record_encode(view, anchor, bytes), anchor, view->shape};
    return out->size ? 0 : THAW_EINVAL;
}

/* ---- Linked modules ---- */

static struct span file_record(const struct method *method) {
    struct table *table = table_of(method);
    struct span store = linked_span(table->header, table->header->store);
    if (method->record.place >= store.end - store.start)
        linked_die_of_damage(table->header);
    store.start += method->record.place;
    linked_note_read(table, store.start);
    return store;
}

static struct body_view mapped_view(const struct method *method) {
    struct table *table = table_of(method);
    struct span record = file_record(method);
    struct body_view view;
    if (!record_read_mapped((const uint8_t *)record.start, record.end - record.start, (uintptr_t)table->entries,
                            method->index, &view))
        linked_die_of_damage(table->header);
    make_readable(&view);
    return view;
}

uintptr_t store_mapped_body(const struct method *method, uint32_t *size) {
    struct body_view view = mapped_view(method);
    *size = view.shape.code_size;
    return view.place.code.address;
}

/* ---- Loaded modules ---- */

static struct dictionary dictionary_of(const struct table *table) {
    const struct linked_header *header = table->header;
    if (header)
        return (struct dictionary){(const uint8_t *)linked_span(header, header->store).start, header->dictionary_size};
    return (struct dictionary){heap_at(table->dictionary), table->dictionary_size};
}

static void release_record(struct record_ref record) {
    if (record.kind != RECORD_RESIDENT && record.kind != RECORD_STASHED)
        return;
    pager.stats.stored_bytes -= record.size;
    heap_release(heap_at(record.place), record.size);
}

static bool replace_record(struct method *method, enum record_kind kind, const uint8_t *bytes, size_t size) {
    uint8_t *copy = size ? heap_allocate(size) : NULL;
    if (!copy)
        return false;
    __builtin_memcpy(copy, bytes, size);
    pager.stats.stored_bytes += size;
    struct record_ref old = method->record, record = {heap_ref_of(copy), (uint32_t)size, kind};
    __atomic_store(&method->record, &record, __ATOMIC_SEQ_CST);
    release_record(old);
    return true;
}

bool store_keep_tokens(struct method *method, const struct tokens *tokens) {
    const struct table *table = table_of(method);
    __typeof__(record_compress) *compress = table->header ? pager.compress : table->hooks->compress;
    void *workspace = scratch_get(SCRATCH_COMPRESS, COMPRESS_WORKSPACE_SIZE);
    uint8_t *packed = scratch_get(SCRATCH_BYTES, record_packed_bound(tokens->size));
    return workspace && packed &&
           replace_record(
               method, RECORD_STASHED, packed,
               compress(tokens->bytes, tokens->size, method->index, dictionary_of(table), workspace, packed));
}

/* A resident record is a checksum of the code, the shape as four varints, and the sites. */
static uint32_t code_checksum(const struct body_view *view) {
    /* It only has to notice breakpoints, and Fletcher's sums are many times as quick as record_checksum(). */
    const uint8_t *code = (const uint8_t *)view->place.code.address;
    size_t at = 0, size = view->shape.code_size;
    uint64_t sums[2] = {0};
    for (; at + sizeof *sums <= size; at += sizeof *sums)
        sums[1] += sums[0] += load64(code + at);
    return record_checksum(record_checksum(0, (const uint8_t *)sums, sizeof sums), code + at, size - at);
}

bool store_keep_sites(struct method *method, const struct body_view *resident) {
    const struct body_shape *shape = &resident->shape;
    const uint32_t numbers[] = {shape->code_size, shape->label_count, shape->fde_size, shape->align_log2};
    uint8_t *record =
        scratch_get(SCRATCH_BYTES, RECORD_CHECKSUM_SIZE + COUNT_OF(numbers) * VARINT_MAX_SIZE + resident->sites_size);
    if (!record)
        return false;
    store32(record, code_checksum(resident));
    uint8_t *end = record + RECORD_CHECKSUM_SIZE;
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        end = put_varint(end, numbers[i]);
    if (resident->sites_size)
        __builtin_memcpy(end, resident->sites, resident->sites_size);
    return replace_record(method, RECORD_RESIDENT, record, (size_t)(end - record) + resident->sites_size);
}

/* Fails while a debugger has a breakpoint in the code, which must not be copied. */
static bool fetch_resident(const struct method *method, struct tokens *out) {
    const uint8_t *record = heap_at(method->record.place);
    struct reader reader = reader_over(record + RECORD_CHECKSUM_SIZE, method->record.size - RECORD_CHECKSUM_SIZE);
    uint32_t numbers[4];
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        numbers[i] = (uint32_t)read_varint(&reader);
    struct body_view view = {.shape = {numbers[0], numbers[1], numbers[2], (uint8_t)numbers[3]},
                             .sites = reader.at,
                             .sites_size = reader_left(&reader)};
    view.place = body_place_at(&view.shape, block_of(method).start, (uint8_t *)block_of(method).start);
    return code_checksum(&view) == load32(record) && !store_encode(&view, (uintptr_t)table_of(method)->entries, out);
}

bool store_stash(struct method *method) {
    struct tokens tokens;
    return method->record.kind != RECORD_RESIDENT ||
           (fetch_resident(method, &tokens) && store_keep_tokens(method, &tokens));
}

void store_forget(struct method *method) {
    release_record(method->record);
}

/* ---- Either ---- */

static bool expand(const struct method *method, struct span record, size_t capacity, struct tokens *out) {
    const struct table *table = table_of(method);
    uint8_t *bytes = scratch_get(SCRATCH_TOKENS, capacity);
    if (!bytes)
        return false;
    *out = (struct tokens){.bytes = bytes, .anchor = (uintptr_t)table->entries};
    out->size = record_expand((const uint8_t *)record.start, record.end - record.start, method->index,
                              dictionary_of(table), bytes, capacity);
    if (!record_shape(bytes, out->size, &out->shape))
        linked_die_of_damage(table->header);
    return true;
}

bool store_fetch(const struct method *method, struct tokens *out) {
    if (method->record.kind == RECORD_BORROWED)
        method = heap_at(method->record.place);
    struct table *table = table_of(method);
    switch (method->record.kind) {
    case RECORD_MAPPED: {
        struct body_view view = mapped_view(method);
        linked_note_read(table, view.place.code.address);
        return !store_encode(&view, (uintptr_t)table->entries, out);
    }
    case RECORD_PACKED:
        return expand(method, file_record(method), table->header->token_limit, out);
    case RECORD_STASHED: {
        uintptr_t record = (uintptr_t)heap_at(method->record.place);
        size_t capacity = record_token_bound(&(struct body_shape){.code_size = method->block_size});
        return expand(method, (struct span){record, record + method->record.size}, capacity, out);
    }
    case RECORD_RESIDENT:
        return fetch_resident(method, out);
    default:
        return false;
    }
}

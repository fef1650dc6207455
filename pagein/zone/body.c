#include "pagein/zone/body.h"

#include "pagein/call/dormant.h"
#include "pagein/call/linked.h"
#include "pagein/call/method.h"
#include "pagein/proof/race.h"

#include <thaw/thaw.h>

enum { INT3 = 0xcc, RUN_SIZE_LIMIT = 60 << 10 };

static size_t labels_offset(const struct body_shape *shape) {
    return align_up(shape->code_size, shape->label_count ? 8 : 4);
}

static size_t fde_offset(const struct body_shape *shape) {
    return labels_offset(shape) + 8 * (size_t)shape->label_count;
}

size_t body_block_size(const struct body_shape *shape) {
    return zone_block_size(fde_offset(shape) + shape->fde_size + pager.options.block_padding);
}

struct body_place body_place_at(const struct body_shape *shape, uintptr_t address, uint8_t *bytes) {
    return (struct body_place){.code = {bytes, address},
                               .labels = {bytes + labels_offset(shape), address + labels_offset(shape)},
                               .fde = {bytes + fde_offset(shape), address + fde_offset(shape)}};
}

static struct span find_room(struct space *space, size_t size, size_t alignment) {
    uintptr_t start = zone_find(space, size, larger(alignment, ZONE_GRANULE));
    return (struct span){start, start + size};
}

static uint8_t *blank_block(const struct method *method, uint8_t *bytes, size_t size) {
    if (bytes) {
        __builtin_memset(bytes, INT3, size);
        store32(bytes + size - OWNER_SIZE, heap_ref_of(method));
    }
    return bytes;
}

static uint8_t *draft_block(const struct method *method, struct span block) {
    return blank_block(method, scratch_get(SCRATCH_BYTES, block.end - block.start), block.end - block.start);
}

static void take_block(struct space *space, const struct body_shape *shape, struct span block) {
    struct unwind_range range = {block.start, block.start + fde_offset(shape)};
    zone_take(space, block, &range, shape->fde_size != 0);
}

static void fill_entry_at_site(void *table, struct body_part code, uint32_t site, bool to_labels) {
    if (!to_labels)
        dormant_fill(table, code.address + site + 4 + (uintptr_t)(int32_t)load32(code.bytes + site));
}

/* From `view` if there is one, and otherwise from `tokens`. */
static int write_body(const struct method *method, const struct tokens *tokens, const struct body_view *view,
                      struct span block) {
    struct table *table = table_of(method);
    uint8_t *bytes = draft_block(method, block);
    if (!bytes)
        return THAW_ENOMEM;
    struct body_place place = body_place_at(&tokens->shape, block.start, bytes);
    if (view && !record_move(view, &place))
        return THAW_EINVAL;
    /* A borrowed body calls through its lender's table. */
    struct table *source = table_of(method->record.kind == RECORD_BORROWED ? heap_at(method->record.place) : method);
    const struct site_watcher *filler =
        has_dormant_methods(source->header) ? &(struct site_watcher){fill_entry_at_site, source} : NULL;
    if (!view && !record_decode_sites(tokens->bytes, tokens->size, tokens->anchor, &place, filler))
        linked_die_of_damage(table->header);
    if (!zone_write(table->space, block, bytes))
        return THAW_EUNSUPPORTED;
    take_block(table->space, &tokens->shape, block);
    race_hook(RACE_BODY_WRITTEN, 0);
    return 0;
}

/* Release: pairs with method_in_zone(). */
static void set_block(struct method *method, struct span block) {
    method->block_size = (uint32_t)(block.end - block.start);
    __atomic_store_n(&method->block, block.start - table_of(method)->space->zone.span.start, __ATOMIC_RELEASE);
}

static void count_resident(const struct method *method) {
    pager.stats.resident_bytes += method->block_size;
    pager.stats.peak_resident_bytes = larger(pager.stats.peak_resident_bytes, pager.stats.resident_bytes);
    if (!method->stub || method->holds)
        pager.stats.pinned_bytes += method->block_size;
}

static void move_in(struct method *method, const struct body_shape *shape, struct span block) {
    method->code_size = shape->code_size;
    set_block(method, block);
    count_resident(method);
    debugger_note_body(method, true);
}

static int install(struct method *method, const struct tokens *tokens, const struct body_view *view) {
    struct table *table = table_of(method);
    int status = table->space ? 0 : linked_open_space(table);
    if (status)
        return status;
    struct span block = find_room(table->space, body_block_size(&tokens->shape), 1u << tokens->shape.align_log2);
    if ((status = block.start ? write_body(method, tokens, view, block) : THAW_ELIMIT))
        return status;
    move_in(method, &tokens->shape, block);
    return 0;
}

int body_install(struct method *method, const struct tokens *tokens) {
    return install(method, tokens, NULL);
}

static int install_view(struct method *method, const struct body_view *view) {
    return install(method, &(struct tokens){.shape = view->shape}, view);
}

static int store_body(struct method *method, const struct body_view *body) {
    struct tokens tokens;
    int status = store_encode(body, (uintptr_t)table_of(method)->entries, &tokens);
    return status || store_keep_tokens(method, &tokens) ? status : THAW_ENOMEM;
}

static int keep_sites(struct method *method, const struct body_view *body) {
    struct body_view resident = *body;
    resident.place = body_place_at(&body->shape, block_of(method).start, (uint8_t *)block_of(method).start);
    return store_keep_sites(method, &resident) ? 0 : THAW_ENOMEM;
}

int body_keep(struct method *method, const struct body_view *body, bool evicted) {
    if (!record_is_sound(&body->shape))
        return THAW_EINVAL;
    method->code_size = body->shape.code_size;
    method->block_size = (uint32_t)body_block_size(&body->shape);
    int status = evicted ? THAW_ELIMIT : install_view(method, body);
    if (status == THAW_ELIMIT)
        return store_body(method, body);
    return status ? status : keep_sites(method, body);
}

struct body_run body_find_run(struct table *table, const struct method_plan *plans, uint32_t first, uint32_t end) {
    size_t size = 0;
    uint32_t last = first;
    for (; last < end; last++) {
        const struct body_shape *shape = &plans[last].body.shape;
        if (!shape->code_size || !record_is_sound(shape) || 1u << shape->align_log2 > ZONE_GRANULE ||
            size + body_block_size(shape) > RUN_SIZE_LIMIT)
            break;
        size += body_block_size(shape);
    }
    struct span room = last - first > 1 ? find_room(table->space, size, ZONE_GRANULE) : (struct span){0};
    return (struct body_run){plans + first, table->entries + first, room.start ? last - first : 0, room};
}

static int write_run(struct space *space, const struct body_run *run) {
    uint8_t *bytes = scratch_get(SCRATCH_BYTES, run->room.end - run->room.start);
    if (!bytes)
        return THAW_ENOMEM;
    for (size_t i = 0, offset = 0; i < run->count; i++) {
        const struct body_view *body = &run->plans[i].body;
        uint8_t *block = blank_block(method_of_entry(&run->entries[i]), bytes + offset, body_block_size(&body->shape));
        struct body_place place = body_place_at(&body->shape, run->room.start + offset, block);
        if (!record_move(body, &place))
            return THAW_EINVAL;
        offset += body_block_size(&body->shape);
    }
    return zone_write(space, run->room, bytes) ? 0 : THAW_EUNSUPPORTED;
}

int body_keep_run(struct space *space, const struct body_run *run) {
    int status = write_run(space, run);
    struct span block = {.end = run->room.start};
    for (uint32_t i = 0; !status && i < run->count; i++) {
        const struct body_view *body = &run->plans[i].body;
        struct method *method = method_of_entry(&run->entries[i]);
        block = (struct span){block.end, block.end + body_block_size(&body->shape)};
        take_block(space, &body->shape, block);
        move_in(method, &body->shape, block);
        status = keep_sites(method, body);
    }
    return status;
}

int body_reserve(struct method *method, size_t size, size_t alignment) {
    struct space *space = table_of(method)->space;
    struct span block = find_room(space, zone_block_size(size), alignment);
    if (!block.start)
        return THAW_ELIMIT;
    uint8_t *bytes = draft_block(method, block);
    if (!bytes)
        return THAW_ENOMEM;
    if (!zone_write(space, block, bytes))
        return THAW_EUNSUPPORTED;
    zone_take(space, block, NULL, 0);
    set_block(method, block);
    count_resident(method);
    return 0;
}

void body_set_unwanted(struct method *method, bool unwanted) {
    unwanted = unwanted && method->block;
    if (unwanted != method->is_unwanted)
        pager.unwanted_bytes += unwanted ? method->block_size : -(size_t)method->block_size;
    method->is_unwanted = unwanted;
}

void body_forget(struct method *method) {
    if (!method->block)
        return;
    debugger_note_body(method, false);
    body_set_unwanted(method, false);
    pager.stats.resident_bytes -= method->block_size;
    if (!method->stub || method->holds)
        pager.stats.pinned_bytes -= method->block_size;
    __atomic_store_n(&method->block, 0, __ATOMIC_SEQ_CST);
}

void body_release(struct method *method) {
    if (!method->block)
        return;
    struct span block = block_of(method);
    body_forget(method);
    zone_free(table_of(method)->space, block, pager.options.stress);
    if (method->body_ran) {
        method->evictions++;
        pager.stats.evictions++;
        pager.stats.freed_bytes += method->block_size;
    }
    method->body_ran = false;
}

bool body_evict(struct method *method) {
    if (!store_stash(method))
        return false;
    body_release(method);
    return true;
}

void body_move_down(struct method *method) {
    struct space *space = table_of(method)->space;
    struct span old = block_of(method), room = find_room(space, method->block_size, ZONE_GRANULE);
    struct tokens tokens;
    if (!room.start || room.start > old.start || !store_stash(method) || !store_fetch(method, &tokens))
        return;
    room = find_room(space, method->block_size, 1u << tokens.shape.align_log2);
    if (!room.start || room.start > old.start || write_body(method, &tokens, NULL, room))
        return;
    debugger_note_body(method, false);
    set_block(method, room);
    debugger_note_body(method, true);
    keep_store_order();
    zone_free(space, old, pager.options.stress);
    pager.stats.moves++;
}

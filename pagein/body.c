#include "pagein/body.h"

#include "pagein/linked.h"
#include "pagein/race.h"

#include <thaw/thaw.h>

enum { INT3 = 0xcc };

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
    uintptr_t start = area_find(&space->zone, size, larger(alignment, ZONE_GRANULE));
    return (struct span){start, start + size};
}

static uint8_t *blank_block(const struct method *method, size_t size) {
    uint8_t *bytes = scratch_get(SCRATCH_BYTES, size);
    if (bytes) {
        __builtin_memset(bytes, INT3, size);
        store32(bytes + size - OWNER_SIZE, heap_ref_of(method));
    }
    return bytes;
}

/* From `view` if there is one, and otherwise from `tokens`. */
static int write_body(const struct method *method, const struct tokens *tokens, const struct body_view *view,
                      struct span block) {
    struct module *module = module_of(method);
    uint8_t *bytes = blank_block(method, block.end - block.start);
    if (!bytes)
        return THAW_ENOMEM;
    struct body_place place = body_place_at(&tokens->shape, block.start, bytes);
    if (view && !record_move(view, &place))
        return THAW_EINVAL;
    if (!view && !record_decode(tokens->bytes, tokens->size, tokens->anchor, &place))
        linked_die_of_damage(module->header);
    struct unwind_range range = {block.start, place.fde.address};
    if (!zone_install(module->space, block, bytes, &range, tokens->shape.fde_size != 0))
        return THAW_EUNSUPPORTED;
    race_hook(RACE_BODY_WRITTEN, 0);
    return 0;
}

/* Release: pairs with method_in_zone(). */
static void set_block(struct method *method, struct span block) {
    method->block_size = (uint32_t)(block.end - block.start);
    __atomic_store_n(&method->block, block.start - module_of(method)->space->zone.span.start, __ATOMIC_RELEASE);
}

static void count_resident(const struct method *method) {
    pager.stats.resident_bytes += method->block_size;
    pager.stats.peak_resident_bytes = larger(pager.stats.peak_resident_bytes, pager.stats.resident_bytes);
    if (!method->stub || method->holds)
        pager.stats.pinned_bytes += method->block_size;
}

static int install(struct method *method, const struct tokens *tokens, const struct body_view *view) {
    struct module *module = module_of(method);
    int status = module->space ? 0 : linked_open_space(module);
    if (status)
        return status;
    struct span block = find_room(module->space, body_block_size(&tokens->shape), 1u << tokens->shape.align_log2);
    if ((status = block.start ? write_body(method, tokens, view, block) : THAW_ELIMIT))
        return status;
    method->code_size = tokens->shape.code_size;
    set_block(method, block);
    count_resident(method);
    debugger_note_body(method, true);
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
    int status = store_encode(body, (uintptr_t)module_of(method)->table, &tokens);
    return status || store_keep_tokens(method, &tokens) ? status : THAW_ENOMEM;
}

int body_keep(struct method *method, const struct body_view *body, bool evicted) {
    if (!record_is_sound(&body->shape))
        return THAW_EINVAL;
    method->code_size = body->shape.code_size;
    method->block_size = (uint32_t)body_block_size(&body->shape);
    int status = evicted ? THAW_ELIMIT : install_view(method, body);
    if (status == THAW_ELIMIT)
        return store_body(method, body);
    if (status)
        return status;
    struct body_view resident = *body;
    resident.place = body_place_at(&body->shape, block_of(method).start, (uint8_t *)block_of(method).start);
    return store_keep_sites(method, &resident) ? 0 : THAW_ENOMEM;
}

int body_reserve(struct method *method, size_t size, size_t alignment) {
    struct space *space = module_of(method)->space;
    struct span block = find_room(space, zone_block_size(size), alignment);
    if (!block.start)
        return THAW_ELIMIT;
    uint8_t *bytes = blank_block(method, block.end - block.start);
    if (!bytes)
        return THAW_ENOMEM;
    if (!zone_install(space, block, bytes, NULL, 0))
        return THAW_EUNSUPPORTED;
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
    zone_free(module_of(method)->space, block, pager.options.stress);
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
    struct space *space = module_of(method)->space;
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

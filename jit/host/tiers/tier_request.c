#include "jit/host/tiers/tier_request.h"

#include "jit/protocol/mailbox.h"

#include <string.h>

enum { CODE_PER_BITCODE = 8, SPARE_ROOM = 1 << 20 };

/* Returns where the part goes, or NULL while measuring. */
static void *add_part(struct tier_request *request, const void *bytes, uint64_t size) {
    uint8_t *part = request->bytes ? request->bytes + request->size : NULL;
    request->size += align_up(size, PARCEL_ALIGNMENT);
    return part && bytes ? memcpy(part, bytes, size) : part;
}

static bool is_asked_for(const struct tier_request *request, const struct tiered *method) {
    return request->only ? method == request->only : method->wanted == request->tier;
}

/* Writes a method's counters. Call targets become links, since addresses mean nothing to a helper or a later run. */
static void add_measurement(struct tier_request *request, const struct tiered *method) {
    struct measured_method header = {link_of(method),
                                     method->slot_count,
                                     method->is_cold,
                                     method->site_count,
                                     .generation = method->counts->rank / TIER_COUNT,
                                     .is_brief = !method->is_from_cache && method->counts->calls};
    add_part(request, &header, sizeof header);
    uint64_t *slots = add_part(request, method->counts->slots, method->slot_count * sizeof *slots);
    for (size_t site = 0; slots && site < method->site_count; site++) {
        const struct tiered *target = tiered_at((void *)slots[2 * site]);
        slots[2 * site] = target && target->unit == method->unit ? link_of(target) + 1 : 0;
    }
    for (size_t i = 2 * (size_t)method->site_count; slots && header.is_brief && i < method->slot_count; i++)
        slots[i]++;
}

static void add_link_states(struct tier_request *request, const struct tiered_unit *unit) {
    uint8_t *link_states = add_part(request, NULL, unit->method_count);
    for (uint32_t i = 0; link_states && i < unit->method_count; i++) {
        const struct tiered *method = &unit->methods[i];
        bool begins_generation = method->tier == TIER_OPTIMISED && request->tier == TIER_PROFILING;
        link_states[i] = (method->generation + begins_generation) << LINK_STATE_GENERATION_SHIFT |
                         (!method->unit || has_code(method) ? LINK_STATE_HAS_CODE : 0) |
                         (!method->unit || method->must_be_called ? LINK_STATE_MUST_BE_CALLED : 0);
    }
}

static void add_foreign_links(struct tier_request *request, const struct tiered_unit *unit, uint32_t count) {
    struct foreign_link *foreign_links = add_part(request, NULL, count * sizeof *foreign_links);
    for (uint32_t link = 0; foreign_links && link < count; link++) {
        const struct tiered *method = foreign_method_at(unit, link);
        foreign_links[link] =
            method ? (struct foreign_link){method->unit->task_number, link_of(method)} : (struct foreign_link){0};
    }
}

static bool asks_for_itself(const struct tier_request *request, const struct tiered_unit *unit) {
    return unit->wanted_count || (request->tier == TIER_OPTIMISED && unit->has_cold_news);
}

static void add_task(struct tier_request *request, struct tiered_unit *unit) {
    bool is_known = request->reader && unit->known_to == request->reader;
    struct task_header task = {.key = unit->key,
                               .unit = unit->serial,
                               .tier = request->tier,
                               .is_alone = request->is_alone,
                               .name_size = (uint32_t)strlen(unit->name) + 1,
                               .snapshot_size = is_known ? 0 : (uint32_t)snapshot_size(unit->snapshot),
                               .wanted_count = unit->wanted_count,
                               .link_state_count = unit->method_count,
                               .foreign_link_count =
                                   request->has_foreign_units && !is_lazy(unit) ? unit->snapshot->link_count : 0,
                               .is_only_for_inlining = !asks_for_itself(request, unit),
                               .entry_gate = request->entry_gate};
    struct task_header *written = add_part(request, &task, sizeof task);
    add_part(request, unit->name, task.name_size);
    add_part(request, unit->snapshot, task.snapshot_size);
    uint32_t *wanted = add_part(request, NULL, task.wanted_count * sizeof *wanted);
    FOR_EACH_TIERED (method, unit)
        if (wanted && task.wanted_count && is_asked_for(request, method))
            *wanted++ = link_of(method);
    add_link_states(request, unit);
    add_foreign_links(request, unit, task.foreign_link_count);
    uint64_t start = request->size;
    /* Counters change without the lock, so they must not decide which are sent: both passes must agree on the size. */
    FOR_EACH_TIERED (method, unit)
        if (request->tier == TIER_OPTIMISED && method->slot_count)
            add_measurement(request, method);
    if (written)
        written->measurements_size = request->size - start;
    request->has_lazy_unit |= is_lazy(unit);
    request->room_for_code += (uint64_t)CODE_PER_BITCODE * unit->snapshot->bitcode_size;
}

/* Whether another unit that is to be optimised may want to inline some of this one. */
static bool may_be_inlined_elsewhere(struct tiered_unit *unit) {
    bool is_wanted = false, was_hot = false;
    FOR_EACH_UNIT_OF (other, unit->module)
        is_wanted |= other->wanted_count && other != unit && !is_lazy(other);
    FOR_EACH_TIERED (method, unit)
        was_hot |= method->slot_count || method->tier == TIER_OPTIMISED;
    return is_wanted && was_hot;
}

/* Chooses the units that get a task in the request, and numbers them. */
static void choose_tasks(struct tier_request *request) {
    bool optimises_precompiled = false;
    FOR_EACH_UNIT_OF (unit, request->module) {
        unit->wanted_count = 0;
        if (!unit->is_active)
            continue;
        FOR_EACH_TIERED (method, unit)
            unit->wanted_count += is_asked_for(request, method);
        optimises_precompiled |= request->tier == TIER_OPTIMISED && unit->wanted_count && !is_lazy(unit);
    }
    FOR_EACH_UNIT_OF (unit, request->module) {
        bool is_foreign = optimises_precompiled && !is_lazy(unit) && may_be_inlined_elsewhere(unit);
        unit->task_number = is_foreign || asks_for_itself(request, unit) ? ++request->task_count : 0;
        request->has_foreign_units |= is_foreign;
    }
}

void request_add_tasks(struct tier_request *request) {
    request->size = request->room_for_code = 0;
    if (request->only) {
        request->only->unit->wanted_count = 1;
        add_task(request, request->only->unit);
        return;
    }
    if (!request->bytes)
        choose_tasks(request);
    FOR_EACH_UNIT_OF (unit, request->module)
        if (unit->task_number)
            add_task(request, unit);
}

void request_mark_sent(const struct tier_request *request) {
    FOR_EACH_UNIT_OF (unit, request->module) {
        if (!unit->is_active)
            continue;
        unit->has_cold_news &= request->tier != TIER_OPTIMISED;
        FOR_EACH_TIERED (method, unit)
            if (method->wanted == request->tier)
                method_mark_sent(method);
    }
}

/* On a busy machine, a lazy module gains more from better code than a precompiled one, so its helper gets more CPU. */
uint32_t request_niceness(const struct tier_request *request) {
    return !request->has_lazy_unit ? 10 : request->tier == TIER_PROFILING ? 2 : 5;
}

uint64_t request_capacity(const struct tier_request *request) {
    return request->size + request->room_for_code + SPARE_ROOM;
}

uint64_t largest_capacity_for(const struct tiered_unit *unit) {
    uint64_t request = PAGE + strlen(unit->name) + snapshot_size(unit->snapshot) + unit->method_count;
    uint64_t capacity = request + (uint64_t)CODE_PER_BITCODE * unit->snapshot->bitcode_size + SPARE_ROOM;
    return UINT64_C(2) << (63 - __builtin_clzll(capacity));
}

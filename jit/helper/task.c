#include "jit/helper/task.h"

#include "base/error.h"

#include <stdlib.h>

static int report_malformed(void) {
    return fail(THAW_EHELPER, "the JIT helper was sent a malformed request");
}

static bool read_parts(struct reader *request, struct task *out) {
    const struct task_header *header = out->header = parcel_part(request, 1, sizeof *header);
    if (!header)
        return false;
    out->name = parcel_part(request, header->name_size, 1);
    const void *snapshot = parcel_part(request, header->snapshot_size, 1);
    uint32_t *wanted = (uint32_t *)parcel_part(request, header->wanted_count, sizeof *wanted);
    out->link_states = parcel_part(request, header->link_state_count, 1);
    out->foreign_links = parcel_part(request, header->foreign_link_count, sizeof *out->foreign_links);
    const void *measurements = parcel_part(request, header->measurements_size, 1);
    if (request->failed || !header->name_size || out->name[header->name_size - 1] || header->tier < TIER_FIRST ||
        header->tier >= TIER_COUNT || (header->entry_gate && (header->wanted_count != 1 || header->tier == TIER_FIRST)))
        return false;
    out->measurements = reader_over(measurements, header->measurements_size);
    out->order = (struct order){header->tier, wanted, header->wanted_count, .entry_gate = header->entry_gate,
                                .is_alone = header->is_alone};
    struct reader sent = reader_over(snapshot, header->snapshot_size);
    if (header->snapshot_size && !(out->snapshot = snapshot_read(&sent)))
        return false;
    return !header->foreign_link_count || (out->snapshot && header->foreign_link_count == out->snapshot->link_count);
}

int task_list_read(struct reader request, struct task_list *out) {
    *out = (struct task_list){0};
    int status = 0;
    while (!status && reader_left(&request)) {
        struct task task = {0};
        if (read_parts(&request, &task))
            buffer_append(&out->items, &task, sizeof task);
        else
            status = report_malformed();
    }
    uint32_t count = (uint32_t)BUFFER_COUNT(&out->items, struct task);
    if (out->items.failed || !(out->units = calloc(count + 1, sizeof *out->units))) {
        out->items.size = 0;
        return fail_out_of_memory();
    }
    for (uint32_t i = 0; i < count; i++) {
        struct task *task = &BUFFER_ITEMS(&out->items, struct task)[i];
        task->order.unit = task->unit = &out->units[i];
        task->order.units = out->units;
        task->order.unit_count = count;
        if (task->header->foreign_link_count && !task_prepare(task, task->snapshot))
            *task->unit = (struct known_unit){task->snapshot, task->knowledge, task->foreign_links};
    }
    return status;
}

void task_list_free(struct task_list *tasks) {
    FOR_EACH (struct task, task, &tasks->items) {
        free(task->knowledge);
        FOR_EACH (uint64_t *, slots, &task->merged)
            free(*slots);
        buffer_free(&task->merged);
        buffer_free(&task->history);
        for (size_t i = 0; i < COUNT_OF(task->cached); i++)
            buffer_free(&task->cached[i]);
    }
    buffer_free(&tasks->items);
    free(tasks->units);
}

int task_prepare(struct task *task, const struct snapshot_header *snapshot) {
    task->link_count = snapshot->link_count;
    if (task->header->link_state_count > task->link_count)
        return report_malformed();
    for (size_t i = 0; i < task->order.count; i++) {
        uint32_t link = task->order.links[i];
        if (link >= task->link_count || !(snapshot_links(snapshot)[link].flags & LINK_IS_SEPARABLE))
            return report_malformed();
    }
    if (!(task->unit->knowledge = task->knowledge = calloc(task->link_count, sizeof *task->knowledge)))
        return fail_out_of_memory();
    for (uint32_t i = 0; i < task->header->link_state_count; i++) {
        task->knowledge[i].has_code = task->link_states[i] & LINK_STATE_HAS_CODE;
        task->knowledge[i].must_be_called = task->link_states[i] & LINK_STATE_MUST_BE_CALLED;
        task->knowledge[i].generation = task->link_states[i] >> LINK_STATE_GENERATION_SHIFT;
    }
    return 0;
}

void task_take_measurements(struct task *task, struct reader measurements) {
    const uint64_t *slots;
    for (const struct measured_method *method; (method = next_measurement(&measurements, &slots));) {
        struct method_knowledge *knowledge = method->link < task->link_count ? &task->knowledge[method->link] : NULL;
        buffer_append(&task->history, &method, sizeof(const struct measured_method *));
        if (!knowledge || method->generation < knowledge->measured_generation)
            continue;
        knowledge->measurement = (struct measurement){slots, method->slot_count};
        knowledge->measured_generation = (uint8_t)method->generation;
    }
}

void task_note_cold_methods(struct task *task, struct reader measurements) {
    const uint64_t *slots;
    for (const struct measured_method *method; (method = next_measurement(&measurements, &slots));)
        if (method->link < task->link_count)
            task->knowledge[method->link].was_cold |= method->is_cold;
}

static bool remove_from_order(struct order *order, uint32_t link) {
    for (size_t i = 0; i < order->count; i++) {
        if (order->links[i] == link) {
            order->links[i] = order->links[--order->count];
            return true;
        }
    }
    return false;
}

/* The units that a cached parcel's code came from, its own first. */
struct parcel_units {
    const struct known_unit *items[1 + PARCEL_FOREIGN_LIMIT];
};

/* Fills `units`. Returns false if a call that the parcel inlined across units no longer leads to the same
 * definition. */
static bool find_foreign_units(const struct task *task, const struct parcel *parcel, struct parcel_units *units) {
    for (uint32_t i = 0; i < parcel->header->crossing_count; i++) {
        uint32_t from = parcel->crossings[i].from, to = parcel->crossings[i].to, place = parcel_unit_of(parcel, &to);
        const struct known_unit *caller = units->items[parcel_unit_of(parcel, &from)];
        const struct known_unit *foreign = caller ? follow_link(&task->order, caller, &from) : NULL;
        if (!foreign || !place || from != to ||
            !same_digest(foreign->snapshot->digest, parcel->foreign_units[place - 1].digest))
            return false;
        units->items[place] = foreign;
    }
    return true;
}

static bool may_be_inlined(const struct task *task, const struct parcel *parcel, const struct parcel_units *units,
                           uint32_t link) {
    const struct known_unit *unit = units->items[parcel_unit_of(parcel, &link)];
    return unit && link < (unit == task->unit ? task->link_count : unit->snapshot->link_count) &&
           !unit->knowledge[link].must_be_called;
}

bool task_skip_cached(struct task *task, const uint8_t *bytes, size_t size) {
    struct parcel parcel;
    struct parcel_item item;
    struct parcel_units units = {{task->unit}};
    bool is_useful = false, is_open = parcel_open(bytes, size, &parcel) && find_foreign_units(task, &parcel, &units);
    while (is_open && parcel_next(&parcel.bodies, &item)) {
        bool fits = item.body->link < task->link_count &&
                    body_rank(item.body->generation, item.body->tier) >=
                        body_rank(task->knowledge[item.body->link].generation, task->order.tier) &&
                    !(item.body->tier == TIER_PROFILING && task->knowledge[item.body->link].was_cold);
        for (uint32_t i = 0; i < item.body->inlined_count; i++)
            fits = fits && may_be_inlined(task, &parcel, &units, item.inlined[i]);
        is_useful |= fits && remove_from_order(&task->order, item.body->link);
    }
    return is_useful;
}

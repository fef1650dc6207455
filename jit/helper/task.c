#include "jit/helper/task.h"

#include "base/error.h"

#include <stdlib.h>

static int report_malformed(void) {
    return fail(THAW_EHELPER, "the JIT helper was sent a malformed request");
}

static bool read_parts(struct reader *request, struct errand *out) {
    const struct task *task = out->task = parcel_part(request, 1, sizeof *task);
    if (!task)
        return false;
    out->name = parcel_part(request, task->name_size, 1);
    const void *snapshot = parcel_part(request, task->snapshot_size, 1);
    uint32_t *wanted = (uint32_t *)parcel_part(request, task->wanted_count, sizeof *wanted);
    out->standings = parcel_part(request, task->standing_count, 1);
    out->landings = parcel_part(request, task->landing_count, sizeof *out->landings);
    const void *measurements = parcel_part(request, task->measurements_size, 1);
    if (request->failed || !task->name_size || out->name[task->name_size - 1] || task->tier < TIER_FIRST ||
        task->tier >= TIER_COUNT)
        return false;
    out->measurements = reader_over(measurements, task->measurements_size);
    out->order = (struct order){task->tier, wanted, task->wanted_count, .is_alone = task->is_alone};
    struct reader sent = reader_over(snapshot, task->snapshot_size);
    if (task->snapshot_size && !(out->snapshot = snapshot_read(&sent)))
        return false;
    return !task->landing_count || (out->snapshot && task->landing_count == out->snapshot->link_count);
}

int errands_read(struct reader request, struct errands *out) {
    *out = (struct errands){0};
    int status = 0;
    while (!status && reader_left(&request)) {
        struct errand errand = {0};
        if (read_parts(&request, &errand))
            buffer_append(&out->items, &errand, sizeof errand);
        else
            status = report_malformed();
    }
    uint32_t count = (uint32_t)BUFFER_COUNT(&out->items, struct errand);
    if (out->items.failed || !(out->units = calloc(count + 1, sizeof *out->units))) {
        out->items.size = 0;
        return fail_out_of_memory();
    }
    for (uint32_t i = 0; i < count; i++) {
        struct errand *errand = &BUFFER_ITEMS(&out->items, struct errand)[i];
        errand->order.unit = errand->unit = &out->units[i];
        errand->order.units = out->units;
        errand->order.unit_count = count;
        if (errand->task->landing_count && !errand_prepare(errand, errand->snapshot))
            *errand->unit = (struct known_unit){errand->snapshot, errand->knowledge, errand->landings};
    }
    return status;
}

void errands_free(struct errands *errands) {
    FOR_EACH (struct errand, errand, &errands->items) {
        free(errand->knowledge);
        for (size_t i = 0; i < COUNT_OF(errand->cached); i++)
            buffer_free(&errand->cached[i]);
    }
    buffer_free(&errands->items);
    free(errands->units);
}

int errand_prepare(struct errand *errand, const struct snapshot_header *snapshot) {
    errand->link_count = snapshot->link_count;
    if (errand->task->standing_count > errand->link_count)
        return report_malformed();
    for (size_t i = 0; i < errand->order.count; i++) {
        uint32_t link = errand->order.links[i];
        if (link >= errand->link_count || !(snapshot_links(snapshot)[link].flags & LINK_IS_SEPARABLE))
            return report_malformed();
    }
    if (!(errand->unit->knowledge = errand->knowledge = calloc(errand->link_count, sizeof *errand->knowledge)))
        return fail_out_of_memory();
    for (uint32_t i = 0; i < errand->task->standing_count; i++) {
        errand->knowledge[i].has_code = errand->standings[i] & STANDING_HAS_CODE;
        errand->knowledge[i].must_be_called = errand->standings[i] & STANDING_MUST_BE_CALLED;
    }
    return 0;
}

void errand_take_measurements(struct errand *errand, struct reader measurements) {
    const uint64_t *slots;
    for (const struct measured_method *method; (method = next_measurement(&measurements, &slots));)
        if (method->link < errand->link_count)
            errand->knowledge[method->link].measurement = (struct measurement){slots, method->slot_count};
}

void errand_note_cold_methods(struct errand *errand, struct reader measurements) {
    const uint64_t *slots;
    for (const struct measured_method *method; (method = next_measurement(&measurements, &slots));)
        if (method->link < errand->link_count)
            errand->knowledge[method->link].was_cold |= method->is_cold;
}

static bool strike_off(struct order *order, uint32_t link) {
    for (size_t i = 0; i < order->count; i++) {
        if (order->links[i] == link) {
            order->links[i] = order->links[--order->count];
            return true;
        }
    }
    return false;
}

/* The units of a parcel, its own first, as far as links still lead where they did when it was made. */
struct parcel_units {
    const struct known_unit *items[1 + PARCEL_GUEST_LIMIT];
};

static bool find_guests(const struct errand *errand, const struct parcel *parcel, struct parcel_units *units) {
    for (uint32_t i = 0; i < parcel->header->crossing_count; i++) {
        uint32_t from = parcel->crossings[i].from, to = parcel->crossings[i].to, place = parcel_unit_of(parcel, &to);
        const struct known_unit *caller = units->items[parcel_unit_of(parcel, &from)];
        const struct known_unit *guest = caller ? follow_link(&errand->order, caller, &from) : NULL;
        if (!guest || !place || from != to || !same_digest(guest->snapshot->digest, parcel->guests[place - 1].digest))
            return false;
        units->items[place] = guest;
    }
    return true;
}

static bool may_be_inlined(const struct errand *errand, const struct parcel *parcel, const struct parcel_units *units,
                           uint32_t link) {
    const struct known_unit *unit = units->items[parcel_unit_of(parcel, &link)];
    return unit && link < (unit == errand->unit ? errand->link_count : unit->snapshot->link_count) &&
           !unit->knowledge[link].must_be_called;
}

bool errand_strike_off(struct errand *errand, const uint8_t *bytes, size_t size) {
    struct parcel parcel;
    struct parcel_item item;
    struct parcel_units units = {{errand->unit}};
    bool is_useful = false, is_open = parcel_open(bytes, size, &parcel) && find_guests(errand, &parcel, &units);
    while (is_open && parcel_next(&parcel.bodies, &item)) {
        bool fits = item.body->tier >= errand->order.tier && item.body->link < errand->link_count &&
                    !(item.body->tier == TIER_PROFILING && errand->knowledge[item.body->link].was_cold);
        for (uint32_t i = 0; i < item.body->inlined_count; i++)
            fits = fits && may_be_inlined(errand, &parcel, &units, item.inlined[i]);
        is_useful |= fits && strike_off(&errand->order, item.body->link);
    }
    return is_useful;
}

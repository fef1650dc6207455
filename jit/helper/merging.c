#include "jit/helper/merging.h"

#include <stdlib.h>

/* A profile of only a few blocks says little, so its weight is limited. The counts also stay far from overflowing. */
enum { SCALE_LIMIT = 1000 };
#define COUNT_LIMIT 0x1p56

static const uint64_t *slots_after(const struct measured_method *record) {
    return (const uint64_t *)(record + 1);
}

static uint64_t limited(double count) {
    return (uint64_t)(count < COUNT_LIMIT ? count : COUNT_LIMIT);
}

/* Continues a site's majority vote (jit/compile/counting.c) with the outcome of another. */
static void merge_vote(uint64_t *vote, const uint64_t *newer, double scale) {
    double lead = (int64_t)vote[1] > 0 ? (double)vote[1] : 0;
    double newer_lead = (int64_t)newer[1] > 0 ? (double)newer[1] * scale : 0;
    lead = vote[0] == newer[0] ? lead + newer_lead : lead - newer_lead;
    vote[0] = lead < 0 ? newer[0] : vote[0];
    vote[1] = limited(lead < 0 ? -lead : lead);
}

/* The newer profile is of the workload at hand, so it is scaled up to weigh at least as much as all before it. */
static void merge(uint64_t *sum, const struct measured_method *record, bool is_first) {
    const uint64_t *slots = slots_after(record);
    size_t first_count = 2 * (size_t)record->site_count;
    uint64_t padding = record->is_brief && !is_first; /* what was added to its counts */
    double earlier = 0, total = 0;
    for (size_t i = first_count; i < record->slot_count; i++) {
        earlier += (double)sum[i];
        total += slots[i] > padding ? (double)(slots[i] - padding) : 0;
    }
    double scale = earlier <= total ? 1 : earlier < total * SCALE_LIMIT ? earlier / total : SCALE_LIMIT;
    for (size_t i = 0; i < first_count; i += 2)
        merge_vote(sum + i, slots + i, scale);
    for (size_t i = first_count; i < record->slot_count; i++)
        sum[i] = limited((double)sum[i] + (slots[i] > padding ? (double)(slots[i] - padding) * scale : 0));
}

static void merge_method(struct task *task, uint32_t link) {
    struct measurement *measurement = &task->knowledge[link].measurement;
    const struct measured_method *latest[GENERATION_COUNT] = {0};
    FOR_EACH (const struct measured_method *const, record, &task->history)
        if ((*record)->link == link && (*record)->slot_count == measurement->slot_count)
            latest[(*record)->generation] = *record;
    uint64_t **sum = BUFFER_PUSH(&task->merged, uint64_t *);
    if (!sum || !(*sum = calloc(measurement->slot_count + 1, sizeof **sum)))
        return;
    bool is_first = true;
    for (unsigned generation = 0; generation < GENERATION_COUNT; generation++) {
        if (latest[generation])
            merge(*sum, latest[generation], is_first);
        is_first &= !latest[generation];
    }
    measurement->slots = *sum;
}

void merge_profiles(struct task *task) {
    for (uint32_t link = 0; !task->history.failed && link < task->link_count; link++)
        if (task->knowledge[link].measured_generation)
            merge_method(task, link);
}

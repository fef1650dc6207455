#include "jit/helper/compaction.h"

#include "format/parcel.h"
#include "jit/protocol/mailbox.h"

#include <stdlib.h>

/* An entry is rewritten only if that drops at least this fraction of it, so the cost stays in proportion. */
enum { WASTE_SHARE = 4 };

/* The methods that newer records have optimised or found cold. A run installs no older counting code for them. */
struct settled {
    bool *by_link;
    uint32_t link_count;
};

static void settle(struct settled settled, uint32_t link) {
    if (link < settled.link_count)
        settled.by_link[link] = true;
}

static void settle_cold_methods(struct settled settled, struct reader measurements) {
    const uint64_t *slots;
    for (const struct measured_method *method; (method = next_measurement(&measurements, &slots));)
        if (method->is_cold)
            settle(settled, method->link);
}

/* Optimised code is always of use, since newer code may have inlined a method that some run must call. */
static bool take_parcel(struct settled settled, struct cache_record record) {
    struct parcel parcel;
    struct parcel_item item;
    bool is_useful = false, is_open = parcel_open(record.bytes, record.size, &parcel);
    while (is_open && parcel_next(&parcel.bodies, &item)) {
        uint32_t link = item.body->link;
        is_useful |= item.body->tier == TIER_OPTIMISED || (link < settled.link_count && !settled.by_link[link]);
        if (item.body->tier == TIER_OPTIMISED)
            settle(settled, link);
    }
    return is_useful;
}

/* Moves the records that are still of use to the end, and returns the first of them. */
static size_t sift(struct settled settled, struct cache_record *records, size_t count, size_t *waste) {
    size_t first = count;
    for (size_t i = count; i--;) {
        if (records[i].kind == CACHED_MEASUREMENTS)
            settle_cold_methods(settled, reader_over(records[i].bytes, records[i].size));
        if (records[i].kind != CACHED_PARCEL || take_parcel(settled, records[i]))
            records[--first] = records[i];
        else
            *waste += records[i].size;
    }
    return first;
}

void compact_entry(const struct cache *cache, struct digest key, const struct snapshot_header *snapshot) {
    if (snapshot->flags & SNAPSHOT_IS_LAZY)
        return;
    struct buffer storage = {0}, list = {0};
    struct settled settled = {calloc(snapshot->link_count + 1, sizeof(bool)), snapshot->link_count};
    cache_read(cache, key, &storage, &list);
    struct cache_record *records = BUFFER_ITEMS(&list, struct cache_record);
    size_t count = BUFFER_COUNT(&list, struct cache_record), waste = 0;
    size_t first = settled.by_link && !list.failed ? sift(settled, records, count, &waste) : 0;
    if (waste > storage.size / WASTE_SHARE)
        cache_replace(cache, key, records + first, count - first);
    free(settled.by_link);
    buffer_free(&storage);
    buffer_free(&list);
}

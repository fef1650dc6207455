/* Cache entries: any bytes between two sound records, which must both be found, and as what a record holds. */
#include "format/parcel.h"
#include "format/snapshot.h"
#include "jit/protocol/cache.h"
#include "tests/fuzz/fuzz.h"

#include <fcntl.h>

static struct cache cache = {.size_limit = UINT64_C(1) << 40, .producer = 1, .folder = "/tmp/thaw-fuzz-XXXXXX"};
static const struct digest key;
static char entry[PATH_MAX + NAME_MAX];

static void remove_folder(void) {
    rmdir(cache.folder);
}

static void append_raw(const uint8_t *bytes, size_t size) {
    int descriptor = open(entry, O_WRONLY | O_APPEND);
    assert(descriptor >= 0);
    bool written = write(descriptor, bytes, size) == (ssize_t)size;
    assert(written);
    close(descriptor);
}

static void assert_within(const void *part, size_t size, const struct cache_record *record) {
    assert((const uint8_t *)part >= record->bytes && (const uint8_t *)part + size <= record->bytes + record->size);
}

static void read_contents(const struct cache_record *record) {
    struct parcel parcel;
    struct parcel_item item;
    bool is_parcel = parcel_open(record->bytes, record->size, &parcel);
    while (is_parcel && parcel_next(&parcel.bodies, &item)) {
        assert_within(item.bytes, item.body->code_size, record);
        assert_within(item.inlined, item.body->inlined_count * sizeof *item.inlined, record);
    }
    struct reader snapshots = reader_over(record->bytes, record->size);
    for (const struct snapshot_header *snapshot; (snapshot = snapshot_read(&snapshots));)
        assert_within(snapshot_bitcode(snapshot), snapshot->stored_size, record);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    if (!entry[0]) {
        bool made = mkdtemp(cache.folder) && !atexit(remove_folder);
        assert(made);
        snprintf(entry, sizeof entry, "%s/%032d.thaw", cache.folder, 0);
    }
    struct cache_record record = {CACHED_PARCEL, bytes, size};
    cache_append(&cache, key, record);
    append_raw(bytes, size);
    cache_append(&cache, key, record);

    struct buffer storage = {0}, records = {0};
    cache_read(&cache, key, &storage, &records);
    assert(BUFFER_COUNT(&records, struct cache_record) == 2);
    FOR_EACH (const struct cache_record, found, &records) {
        assert(found->size == size && !memcmp(found->bytes, bytes, size) && (uintptr_t)found->bytes % 8 == 0);
        read_contents(found);
    }
    buffer_free(&storage);
    buffer_free(&records);
    unlink(entry);
    return 0;
}

/*
 * A product's key is the digest of its request and its IR. Source has an entry of its own, whose records each lead to a
 * product, for as long as a manifest holds. If none does, clang runs, and its bitcode may still be known, as after an
 * edit of a comment.
 */
#include "jit/host/cached.h"

#include "base/error.h"
#include "base/strings.h"
#include "jit/protocol/manifest.h"
#include "pagein/pager.h"

#include <stdlib.h>

/* A source's entry has a manifest for each of the last few states of its headers and variables. */
enum { MANIFEST_LIMIT = 4 };

static int find_key(const struct compile_job *job, uint32_t flags, const char *folder, struct digest *key) {
    struct buffer text = {0};
    buffer_append32(&text, flags);
    buffer_append32(&text, job->options->opt_level);
    describe_request(job, folder, &text);
    if (job->runtime)
        buffer_append(&text, &job->runtime->digest, sizeof job->runtime->digest);
    *key = digest_bytes(cache_key_base(), text.bytes, text.size);
    for (size_t i = 0; i < job->source_count; i++)
        *key = digest_bytes(*key, job->sources[i].bytes, job->sources[i].size);
    int status = text.failed ? fail_out_of_memory() : 0;
    buffer_free(&text);
    return status;
}

/* ---- Products ---- */

/* Warnings are written before their product, so a product is never found without them. */
static bool find_cached(const struct cache *cache, struct digest key, struct buffer *out, struct buffer *warnings) {
    struct buffer records = {0};
    struct cache_record object = {.kind = CACHED_OBJECT}, warned = {.kind = CACHED_WARNINGS};
    cache_read(cache, key, out, &records);
    FOR_EACH (const struct cache_record, record, &records)
        *(record->kind == CACHED_OBJECT ? &object : &warned) = *record;
    buffer_free(&records);
    if (!object.size) {
        buffer_free(out);
        return false;
    }
    if (warned.size)
        buffer_append(warnings, warned.bytes, warned.size);
    out->size = object.size;
    memmove(out->bytes, object.bytes, object.size);
    out->bytes[out->size] = 0;
    pager_count(PAGER_COUNTER(cache_hits), 1);
    return true;
}

static void keep(const struct cache *cache, struct digest key, const struct reply *reply) {
    if (reply->warnings.size)
        cache_append(cache, key, (struct cache_record){CACHED_WARNINGS, reply->warnings.bytes, reply->warnings.size});
    cache_append(cache, key, (struct cache_record){CACHED_OBJECT, reply->product.bytes, reply->product.size});
}

static int compile_under_key(const struct cache *cache, const struct compile_job *job, uint32_t flags,
                             struct digest *key, struct buffer *out, struct buffer *warnings) {
    int status = find_key(job, flags & ~(uint32_t)REQUEST_IS_FILE, "", key);
    if (status || find_cached(cache, *key, out, warnings))
        return status;
    struct reply reply = {0};
    status = compile_in_helper(job, flags, &reply);
    if (!status && !(reply.flags & REPLY_DEPENDS_ON_FILES))
        keep(cache, *key, &reply);
    return reply_deliver(status, &reply, out, warnings);
}

int compile_ir_cached(const struct cache *cache, const struct compile_job *job, uint32_t flags, struct buffer *out,
                      struct buffer *warnings) {
    return compile_under_key(cache, job, flags, &(struct digest){0}, out, warnings);
}

/* ---- Source ---- */

/* Debug information records the working folder. Otherwise a script's entry serves in any folder. */
static int find_source_key(const struct compile_job *job, uint32_t flags, struct digest *key) {
    bool records_folder = false;
    for (struct reader words = reader_over(job->flags->bytes, job->flags->size); reader_left(&words);)
        records_folder |= is_one_of(read_string(&words), "-g* -Xclang --config*");
    char *folder = records_folder ? realpath(".", NULL) : NULL;
    int status = find_key(job, flags, folder ? folder : "", key);
    free(folder);
    return status;
}

/* A record is the product's key, clang's warnings as a string, and the manifest. */
static bool follow_record(const struct cache *cache, const struct cache_record *record, struct buffer *out,
                          struct buffer *warnings) {
    struct reader reader = reader_over(record->bytes, record->size);
    struct digest key;
    key.low = read64(&reader);
    key.high = read64(&reader);
    const char *warned = read_string(&reader);
    if (record->kind != CACHED_MANIFEST || !manifest_holds(reader))
        return false;
    struct buffer later = {0};
    bool is_found = find_cached(cache, key, out, &later);
    if (is_found && (*warned || later.size))
        buffer_printf(warnings, "%s%s", warned, later.size ? (const char *)later.bytes : "");
    buffer_free(&later);
    return is_found;
}

static bool find_without_clang(const struct cache *cache, struct digest key, struct buffer *out,
                               struct buffer *warnings) {
    struct buffer storage = {0}, records = {0};
    cache_read(cache, key, &storage, &records);
    size_t count = BUFFER_COUNT(&records, struct cache_record);
    bool is_found = false;
    for (size_t i = count; !is_found && i--;)
        is_found = follow_record(cache, &BUFFER_ITEMS(&records, struct cache_record)[i], out, warnings);
    if (!is_found && count >= MANIFEST_LIMIT)
        cache_remove(cache, key);
    buffer_free(&records);
    buffer_free(&storage);
    return is_found;
}

static void keep_manifest(const struct cache *cache, struct digest key, struct digest product_key,
                          const struct buffer *warned, struct reader manifest) {
    struct buffer record = {0};
    buffer_append64(&record, product_key.low);
    buffer_append64(&record, product_key.high);
    buffer_append_string(&record, warned->size ? (const char *)warned->bytes : "");
    buffer_append(&record, manifest.at, reader_left(&manifest));
    if (!record.failed)
        cache_append(cache, key, (struct cache_record){CACHED_MANIFEST, record.bytes, record.size});
    buffer_free(&record);
}

/* Cuts it off the end of the bitcode. */
static struct reader take_manifest(struct buffer *bitcode) {
    size_t end = bitcode->size < sizeof(uint64_t) ? 0 : bitcode->size - sizeof(uint64_t);
    uint64_t size = end ? load64(bitcode->bytes + end) : 0;
    bitcode->size = size < end ? end - size : end;
    return reader_over(bitcode->bytes + bitcode->size, end - bitcode->size);
}

int compile_source_cached(const struct cache *cache, const struct compile_job *job, uint32_t flags, struct buffer *out,
                          struct buffer *warnings) {
    struct digest key, product_key;
    int status = find_source_key(job, flags, &key);
    if (status || find_without_clang(cache, key, out, warnings))
        return status;
    struct compile_job step = *job;
    struct reply front = {0};
    struct buffer bitcode;
    step.product = PRODUCT_INPUT_BITCODE;
    status = compile_in_helper(&step, flags | REQUEST_WANTS_MANIFEST, &front);
    struct buffer warned = {0};
    if ((status = reply_deliver(status, &front, &bitcode, &warned)))
        return status;
    struct reader manifest = take_manifest(&bitcode);
    if (warned.size)
        buffer_append(warnings, warned.bytes, warned.size);
    step.product = job->product;
    step.sources = &(struct load_source){job->sources->name, bitcode.bytes, .size = bitcode.size};
    status = compile_under_key(cache, &step, flags, &product_key, out, warnings);
    if (!status && reader_left(&manifest) && !warned.failed)
        keep_manifest(cache, key, product_key, &warned, manifest);
    buffer_free(&warned);
    buffer_free(&bitcode);
    return status;
}

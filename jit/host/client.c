/*
 * Compiles a load's source or IR, for upcalls.compile: takes the object from the cache, or else asks a helper process.
 * LLVM never enters the host, so none of its failures can hurt the host.
 */
#include "base/error.h"
#include "format/flags.h"
#include "format/object.h"
#include "jit/host/pool.h"
#include "jit/host/settings.h"
#include "jit/host/upcalls.h"
#include "jit/protocol/messages.h"
#include "loader/join/loaded_units.h"
#include "pagein/pager.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { DEFAULT_TIMEOUT_MS = 10 * 60 * 1000 };

struct exchange {
    const struct compile_job *job;
    struct message_header request, reply;
    struct buffer request_text, *reply_text, *output;
    uint64_t timeout_ms;
    uint32_t flags;
};

static int write_request(struct exchange *exchange) {
    const struct compile_job *job = exchange->job;
    char *folder = realpath(".", NULL);
    buffer_append_string(&exchange->request_text, job->source.name);
    buffer_append_string(&exchange->request_text, job->options->cpu ? job->options->cpu : "");
    buffer_append_string(&exchange->request_text, folder ? folder : "/");
    buffer_append(&exchange->request_text, job->flags->bytes, job->flags->size);
    if (job->source.language) {
        buffer_append_string(&exchange->request_text, "-x");
        buffer_append_string(&exchange->request_text, job->source.language);
    }
    free(folder);
    exchange->request = (struct message_header){
        .flags = exchange->flags | (job->source.is_file ? REQUEST_IS_FILE : 0) | (job->is_ir ? REQUEST_IS_IR : 0) |
                 (job->wants_text ? REQUEST_WANTS_TEXT : 0),
        .value = (int32_t)job->options->opt_level,
        .text_size = exchange->request_text.size,
        .payload_size = job->source.size,
    };
    return exchange->request_text.failed ? fail_out_of_memory() : 0;
}

static int talk(const struct helper *helper, struct exchange *exchange) {
    uint64_t now = monotonic_nanoseconds();
    bool is_far = exchange->timeout_ms > (NO_DEADLINE - now) / 1000000;
    uint64_t deadline = is_far ? NO_DEADLINE : now + exchange->timeout_ms * 1000000;
    exchange->reply_text->size = exchange->output->size = 0;
    int error = message_send(helper->socket, exchange->request, exchange->request_text.bytes,
                             exchange->job->source.bytes, deadline);
    return error ? error
                 : message_receive(helper->socket, &exchange->reply, exchange->reply_text, exchange->output, deadline);
}

/* Closing a socket with a request unread resets it, whereas a helper that dies at its work just ends the stream. */
static bool was_never_read(int error) {
    return error == EPIPE || error == ECONNRESET;
}

static int report(const struct exchange *exchange, int error) {
    const char *name = exchange->job->source.name;
    if (error == ENOMEM)
        return fail(THAW_ENOMEM, "%s: out of memory while compiling it", name);
    if (error == EMSGSIZE)
        return fail(THAW_ELIMIT, "%s: too large for the JIT; split it", name);
    if (error == ETIMEDOUT)
        return fail(THAW_EHELPER,
                    "%s: the JIT helper did not finish in %" PRIu64 " ms, and was stopped; allow more time, "
                    "or optimise less",
                    name, exchange->timeout_ms);
    if (error == EPROTO)
        return fail(THAW_EHELPER, "%s: the JIT helper is of another version than libthaw; install them together", name);
    if (was_never_read(error))
        return fail(THAW_EHELPER,
                    "%s: the JIT helper ended before it began to compile; check that thaw-jit runs, and "
                    "that its LLVM is installed",
                    name);
    return fail(THAW_EHELPER,
                "%s: the JIT helper crashed or was killed while compiling it; try again, or see whether "
                "'thaw compile' can",
                name);
}

static int exchange_with_helper(struct exchange *exchange) {
    for (;;) {
        struct helper *helper;
        int status = pool_take(exchange->job->source.name, &helper);
        if (status)
            return status;
        bool is_fresh = helper->is_fresh;
        int error = talk(helper, exchange);
        pool_return(helper, error                                   ? HELPER_IS_STUCK
                            : exchange->reply.flags & REPLY_IS_LAST ? HELPER_LEAVES
                                                                    : HELPER_STAYS);
        /* An idle helper may have exited just before the request came, so try another. */
        if (is_fresh || !was_never_read(error))
            return error ? report(exchange, error) : 0;
    }
}

/* `reply_flags` may be NULL. */
static int compile_in_helper(const struct compile_job *job, uint32_t flags, struct buffer *out, struct buffer *warnings,
                             uint32_t *reply_flags) {
    struct exchange exchange = {.job = job, .flags = flags, .reply_text = warnings, .output = out};
    exchange.timeout_ms = job->options->timeout_ms ? job->options->timeout_ms : DEFAULT_TIMEOUT_MS;
    uint64_t start = monotonic_nanoseconds();
    int status = write_request(&exchange);
    if (!status)
        status = exchange_with_helper(&exchange);
    buffer_free(&exchange.request_text);
    if (reply_flags)
        *reply_flags = exchange.reply.flags;
    if (!status && exchange.reply.value)
        return fail(exchange.reply.value < 0 ? exchange.reply.value : THAW_EHELPER, "%s",
                    (const char *)warnings->bytes);
    if (!status && !job->wants_text && !(flags & REQUEST_WANTS_BITCODE))
        pager_count_jit_compile(monotonic_nanoseconds() - start);
    if (!status && exchange.reply.flags & REPLY_FELL_BACK)
        pager_count(PAGER_COUNTER(fallback_loads), 1);
    return status;
}

/* ---- The cache ---- */

static struct digest key_of(const struct compile_job *job, uint32_t flags) {
    const char *cpu = job->options->cpu ? job->options->cpu : "";
    const uint32_t numbers[] = {flags, job->options->opt_level};
    struct digest key = digest_bytes(cache_key_base(), numbers, sizeof numbers);
    key = digest_bytes(key, cpu, strlen(cpu));
    key = digest_bytes(key, job->source.name, strlen(job->source.name));
    key = digest_bytes(key, job->flags->bytes, job->flags->size);
    return digest_bytes(key, job->source.bytes, job->source.size);
}

/* Warnings are written before their object, so an object is never found without them. */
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
    pager_count(PAGER_COUNTER(cache_hits), 1);
    return true;
}

static int compile_ir(const struct cache *cache, const struct compile_job *job, uint32_t flags, struct buffer *out,
                      struct buffer *warnings) {
    struct digest key = key_of(job, flags);
    if (find_cached(cache, key, out, warnings))
        return 0;
    struct buffer warned = {0};
    uint32_t reply_flags;
    int status = compile_in_helper(job, flags, out, &warned, &reply_flags);
    bool keeps = !status && !(reply_flags & REPLY_DEPENDS_ON_FILES);
    if (!status && warned.size)
        buffer_append(warnings, warned.bytes, warned.size);
    if (keeps && warned.size)
        cache_append(cache, key, (struct cache_record){CACHED_WARNINGS, warned.bytes, warned.size});
    if (keeps)
        cache_append(cache, key, (struct cache_record){CACHED_OBJECT, out->bytes, out->size});
    buffer_free(&warned);
    return status;
}

static bool has_budget(void) {
    struct pager_stats stats;
    pager_read_stats(&stats);
    return stats.budget_bytes;
}

/* The first tier's code is about twice as large, so under a budget it is used only on request. */
static uint32_t request_flags_of(const struct compile_job *job) {
    settings_read();
    uint32_t flags = (settings.tier ? REQUEST_EMBEDS_IR : 0) | (job->keeps_linkonce ? REQUEST_KEEPS_LINKONCE : 0) |
                     (job->attempt == TRY_READING_EVERYTHING ? REQUEST_READS_EVERYTHING : 0);
    /* A debugger is told of a module's bodies once, so they must all be there. */
    if (pager_is_debugged() || job->attempt == TRY_EAGERLY)
        return flags;
    bool is_lazy = job->options->flags & THAW_LAZY || settings.lazy == LAZY_WHENEVER_POSSIBLE;
    return flags | (is_lazy ? REQUEST_IS_LAZY : 0) |
           (settings.lazy == LAZY_WHEN_LARGE && !has_budget() ? REQUEST_IS_LAZY_IF_LARGE : 0);
}

/* Only clang knows which headers a source file reads, so source is first turned into bitcode, which is the cache
 * key. */
static int compile_or_find(const struct compile_job *job, struct buffer *out, struct buffer *warnings) {
    uint32_t flags = request_flags_of(job);
    const struct cache *cache = settings.cache;
    /* Code that is generated in memory is cached only if it is lazy or the user chose a cache, since it rarely
     * recurs. */
    bool is_generated = !job->source.is_file && !(flags & REQUEST_IS_LAZY);
    bool is_ir = job->is_ir || input_kind_of(job->source.name, job->source.language) == INPUT_IR ||
                 bitcode_has_magic(job->source.bytes, job->source.size);
    /* For fingerprints, clang adds debug information that was not asked for. Removing it needs every function to be
     * read. */
    if (loaded_units_are_kept())
        flags |= REQUEST_IS_PATCHABLE | (is_ir ? 0 : REQUEST_READS_EVERYTHING);
    if (!cache || job->wants_text || (is_generated && !settings.is_cache_chosen))
        return compile_in_helper(job, flags, out, warnings, NULL);
    if (is_ir)
        return compile_ir(cache, job, flags, out, warnings);
    struct buffer bitcode = {0};
    struct compile_job translated = *job;
    int status =
        compile_in_helper(job, REQUEST_WANTS_BITCODE | (flags & REQUEST_IS_PATCHABLE), &bitcode, warnings, NULL);
    translated.source = (struct load_source){job->source.name, bitcode.bytes, .size = bitcode.size};
    if (!status)
        status = compile_ir(cache, &translated, flags, out, warnings);
    buffer_free(&bitcode);
    return status;
}

int compile_for_load(const struct compile_job *job, struct buffer *out, struct buffer *warnings) {
    int status = compile_or_find(job, out, warnings);
    if (job->attempt != TRY_AS_ASKED)
        warnings->size = 0; /* the first attempt delivered them */
    return status;
}

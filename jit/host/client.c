/* Compiles source or IR, for upcalls.compile: decides what to ask for, and takes it from the cache or from a helper. */
#include "base/error.h"
#include "format/flags.h"
#include "format/object.h"
#include "format/program.h"
#include "jit/host/cached.h"
#include "jit/host/settings.h"
#include "jit/host/upcalls.h"
#include "loader/join/loaded_units.h"

/* From about this many bytes on, a module may be large enough to be lazy. */
enum { LARGE_INPUT = 256 << 10 };

/* ---- What to ask for ---- */

static bool has_budget(void) {
    struct pager_stats stats;
    pager_read_stats(&stats);
    return stats.budget_bytes;
}

/* The first tier's code is about twice as large, so under a budget it is used only on request. */
static uint32_t laziness_of(const struct compile_job *job) {
    /* A debugger is told of a module's bodies once, so they must all be there. */
    if (!job->is_for_load || job->attempt == TRY_EAGERLY || job->options->passes || pager_is_debugged())
        return 0;
    bool is_lazy = job->options->flags & THAW_LAZY || settings.lazy == LAZY_WHENEVER_POSSIBLE;
    return (is_lazy ? REQUEST_IS_LAZY : 0) |
           (settings.lazy == LAZY_WHEN_LARGE && !has_budget() ? REQUEST_IS_LAZY_IF_LARGE : 0);
}

static bool is_source(const struct compile_job *job) {
    const struct load_source *source = job->sources;
    return !job->is_ir && input_kind_of(source->name, source->language) != INPUT_IR &&
           !bitcode_has_magic(source->bytes, source->size);
}

static uint32_t request_flags_of(const struct compile_job *job) {
    uint32_t flags = laziness_of(job) | (job->sources->is_file ? REQUEST_IS_FILE : 0) |
                     (job->is_ir ? REQUEST_IS_IR : 0) | (job->options->passes ? REQUEST_HAS_PASSES : 0) |
                     (job->keeps_linkonce ? REQUEST_KEEPS_LINKONCE : 0) |
                     (job->attempt == TRY_READING_EVERYTHING ? REQUEST_READS_EVERYTHING : 0);
    if (job->product != PRODUCT_OBJECT)
        return flags;
    /* Fingerprints are taken of every function, so none can be left unread. */
    if (loaded_units_are_kept())
        flags |= REQUEST_IS_PATCHABLE | REQUEST_READS_EVERYTHING;
    return flags | (settings.tier ? REQUEST_EMBEDS_IR : 0);
}

/* Lazy files start sooner apart, and the optimising tier inlines across them. A patch replaces one file's unit. */
bool should_merge_inputs(const struct compile_job *job) {
    settings_read();
    size_t size = 0;
    for (size_t i = 0; i < job->source_count; i++)
        size += job->sources[i].size;
    uint32_t laziness = laziness_of(job);
    return !loaded_units_are_kept() && !(laziness & REQUEST_IS_LAZY) && !(laziness && size >= LARGE_INPUT);
}

/* ---- Compiling ---- */

/* Code that is generated in memory is cached only if it is lazy or the user chose a cache, since it rarely recurs. A
 * program on standard input is not generated. */
static bool is_worth_caching(const struct compile_job *job, uint32_t flags) {
    bool is_generated = !job->sources->is_file && !(job->options->flags & LOAD_AS_PROGRAM);
    return (job->product == PRODUCT_OBJECT || job->product == PRODUCT_RUNTIME) &&
           (!is_generated || flags & REQUEST_IS_LAZY || settings.is_cache_chosen);
}

static int compile_or_find(const struct compile_job *job, struct buffer *out, struct buffer *warnings) {
    uint32_t flags = request_flags_of(job);
    const struct cache *cache = settings.cache;
    if (cache && is_worth_caching(job, flags))
        return (is_source(job) ? compile_source_cached : compile_ir_cached)(cache, job, flags, out, warnings);
    struct reply reply = {0};
    return reply_deliver(compile_in_helper(job, flags, &reply), &reply, out, warnings);
}

int compile_for_load(const struct compile_job *job, struct buffer *out, struct buffer *warnings) {
    settings_read();
    int status = is_cancelled(job->options->cancel) ? report_cancelled(job) : compile_or_find(job, out, warnings);
    if (job->attempt != TRY_AS_ASKED)
        warnings->size = 0; /* the first attempt delivered them */
    return status;
}

/* Makes jobs for upcalls.compile of the source and IR that gather.c meets, and runs the host's hooks on them. */
#include "loader/input/compiling.h"

#include "base/error.h"
#include "base/strings.h"
#include "format/flags.h"
#include "loader/api/tool_hooks.h"
#include "loader/program/program.h"
#include "loader/upcalls.h"

#include <stdio.h>
#include <string.h>

static bool is_bitcode(const struct load_source *source) {
    return bitcode_has_magic(source->bytes, source->size);
}

static enum input_kind kind_of(const struct load_source *source) {
    return is_bitcode(source) ? INPUT_IR : input_kind_of(source->name, source->language);
}

/* Whether the host may ask for linkonce names. C++ source has one for each inline function of every header that it
 * uses, so those are kept only for a module that shares its names or is asked for some. */
static bool keeps_linkonce(const struct gathering *gathering, const struct load_source *source) {
    uint32_t flags = gathering->options->flags;
    return !(flags & LOAD_AS_PROGRAM) &&
           (flags & THAW_GLOBAL || gathering->wanted.size || input_kind_of(source->name, source->language) == INPUT_IR);
}

static struct compile_job job_for(const struct gathering *gathering, const struct load_source *sources, size_t count) {
    return (struct compile_job){.attempt = gathering->attempt,
                                .sources = sources,
                                .source_count = count,
                                .options = gathering->options,
                                .flags = &gathering->flags,
                                .runtime = newest_runtime(),
                                .keeps_linkonce = keeps_linkonce(gathering, sources),
                                .is_for_load = gathering->link};
}

int deliver_warnings(const struct gathering *gathering, int status, struct buffer *warnings) {
    if (!status && warnings->size && gathering->hooks->warned)
        gathering->hooks->warned(gathering->hooks->user, (const char *)warnings->bytes);
    buffer_free(warnings);
    return status;
}

static int compile(const struct gathering *gathering, const struct compile_job *job, struct buffer *out) {
    struct buffer warnings = {0};
    return deliver_warnings(gathering, upcalls.compile(job, out, &warnings), &warnings);
}

/* Sets `out` to the product, which the gathering owns. */
static int compile_and_keep(struct gathering *gathering, const struct compile_job *job, struct load_source *out) {
    struct buffer product = {0};
    int status = compile(gathering, job, &product);
    if (!gathering_keep(gathering, product.bytes) && !status)
        status = fail_out_of_memory();
    out->bytes = product.bytes;
    out->size = product.size;
    return status;
}

static int translate(struct gathering *gathering, enum product product, struct load_source *source) {
    struct compile_job job = job_for(gathering, source, 1);
    job.product = product;
    return compile_and_keep(gathering, &job, source);
}

/* Runs the host's filter hook on the input's IR. The host has no LLVM, so the helper turns it into text first. */
static int filter(struct gathering *gathering, struct load_source *source) {
    char *rewritten = NULL;
    int status = translate(gathering, PRODUCT_INPUT_TEXT, source);
    if (!status)
        status = run_filter(gathering->hooks, gathering->link->piece->module, source->name, source->bytes, &rewritten);
    if (rewritten && !gathering_keep(gathering, rewritten))
        return fail_out_of_memory();
    if (rewritten) {
        source->bytes = rewritten;
        source->size = strlen(rewritten);
    }
    return status;
}

static int add_object(struct gathering *gathering, const char *name, const struct load_source *object) {
    gathering->byte_count += object->size;
    return link_add_object(gathering->link, name, object->bytes, object->size);
}

static int add_alone(struct gathering *gathering, const struct load_source *source) {
    struct compile_job job = job_for(gathering, source, 1);
    struct load_source object;
    job.is_ir = gathering->hooks->filter;
    int status = compile_and_keep(gathering, &job, &object);
    return status ? status : add_object(gathering, source->name, &object);
}

static int add_merged(struct gathering *gathering, const struct compile_job *job, const struct load_source *object) {
    char *name;
    if (asprintf(&name, "%s and %zu more", job->sources->name, job->source_count - 1) < 0 ||
        !gathering_keep(gathering, name))
        return fail_out_of_memory();
    return add_object(gathering, name, object);
}

/* Files that LLVM cannot merge, as for their module flags, may still be linked. And if one is at fault, the error names
 * it better when it is compiled alone. */
int add_waiting_ir(struct gathering *gathering) {
    size_t count = BUFFER_COUNT(&gathering->waiting, struct load_source);
    if (!count)
        return 0;
    struct compile_job job = job_for(gathering, BUFFER_ITEMS(&gathering->waiting, struct load_source), count);
    gathering->waiting.size = 0;
    if (count > 1 && upcalls.should_merge(&job)) {
        struct load_source object;
        job.is_ir = true;
        int status = compile_and_keep(gathering, &job, &object);
        if (status != THAW_ECOMPILE && status != THAW_ESYMBOL)
            return status ? status : add_merged(gathering, &job, &object);
    }
    int status = 0;
    for (size_t i = 0; !status && i < count; i++)
        status = add_alone(gathering, &job.sources[i]);
    return status;
}

/* Tells the language of a script or of standard input, whose names need no suffix. IR loses its `#!` line here, and
 * source in aotc/ir/source.c, since clang reads the file for itself. Text keeps the newline, for its line numbers. */
static struct load_source read_script(const struct gathering *gathering, struct load_source source) {
    size_t skip = shebang_size(source.bytes, source.size);
    struct load_source rest = source;
    rest.bytes = (const char *)source.bytes + skip;
    rest.size = source.size - skip;
    if (skip && rest.size && bitcode_has_magic((const char *)rest.bytes + 1, rest.size - 1)) {
        rest.bytes = (const char *)rest.bytes + 1;
        rest.size--;
    }
    bool is_script = skip || (is_program(gathering->options) && !source.is_file);
    if (is_script && !source.language && !source_language(source.name) && !is_bitcode(&rest))
        source.language = rest.language = ends_with(source.name, ".ll") ? "ir" : guess_language(rest.bytes, rest.size);
    return kind_of(&rest) == INPUT_IR ? rest : source;
}

int add_compiled(struct gathering *gathering, const struct load_source *given) {
    struct load_source source = *given;
    source.language = gathering->language;
    source = read_script(gathering, source);
    enum input_kind kind = kind_of(&source);
    gathering->input_kinds |= kind;
    /* Callers often count a string's terminator in its size. */
    const char *text = source.bytes;
    if (!is_bitcode(&source) && source.size && !text[source.size - 1])
        source.size--;
    if (!is_bitcode(&source) && source.size && memchr(text, 0, source.size))
        return fail(THAW_EFORMAT,
                    "%s: not an object, bitcode, or IR or source in UTF-8; make an object with 'thaw compile'",
                    source.name);
    bool waits = kind == INPUT_IR || !gathering->link;
    int status = waits ? 0 : add_waiting_ir(gathering);
    if (!status && gathering->link && gathering->hooks->filter)
        status = filter(gathering, &source);
    if (status || !waits)
        return status ? status : add_alone(gathering, &source);
    buffer_append(&gathering->waiting, &source, sizeof source);
    return gathering->waiting.failed ? fail_out_of_memory() : 0;
}

int compile_gathered(struct gathering *gathering, enum product product, struct buffer *out) {
    struct compile_job job = job_for(gathering, BUFFER_ITEMS(&gathering->waiting, struct load_source),
                                     BUFFER_COUNT(&gathering->waiting, struct load_source));
    job.product = product;
    job.runtime = product == PRODUCT_RUNTIME ? NULL : job.runtime;
    job.is_ir = job.source_count > 1;
    int status = 0;
    FOR_EACH (struct load_source, source, &gathering->waiting) {
        job.keeps_linkonce |= keeps_linkonce(gathering, source);
        if (!status && job.is_ir && kind_of(source) != INPUT_IR)
            status = translate(gathering, PRODUCT_INPUT_BITCODE, source);
    }
    return status ? status : compile(gathering, &job, out);
}

/*
 * Links into a module the definitions that the host's runtimes offer for its declarations, so that the optimiser can
 * inline them. offers.c has prepared each runtime. Its bitcode is opened only if the module wants one of its names, and
 * LLVM's linker then reads only the bodies that the module can reach.
 */
#include "aotc/compilation.h"
#include "aotc/embed/survey.h"
#include "aotc/ir/ir.h"

#include <llvm-c/Linker.h>
#include <string.h>

struct offer {
    uint32_t runtime;
    enum offer_kind kind;
};

int runtimes_add(struct runtimes *runtimes, const void *bytes, size_t size) {
    uint32_t runtime = (uint32_t)BUFFER_COUNT(&runtimes->bitcodes, struct compile_input);
    struct reader reader = reader_over(bytes, size);
    for (const char *offer; *(offer = read_string(&reader));) {
        uint32_t index = (uint32_t)BUFFER_COUNT(&runtimes->offers, struct offer);
        buffer_append(&runtimes->offers, &(struct offer){runtime, (enum offer_kind)offer[0]}, sizeof(struct offer));
        name_map_add(&runtimes->offer_indexes, offer + 1, strlen(offer + 1), index);
    }
    struct compile_input bitcode = {.bytes = reader.at, .size = reader_left(&reader)};
    buffer_append(&runtimes->bitcodes, &bitcode, sizeof bitcode);
    bool has_failed = runtimes->bitcodes.failed || runtimes->offers.failed || runtimes->offer_indexes.failed;
    return has_failed ? fail_out_of_memory() : 0;
}

void runtimes_free(struct runtimes *runtimes) {
    buffer_free(&runtimes->bitcodes);
    buffer_free(&runtimes->offers);
    name_map_free(&runtimes->offer_indexes);
}

/* Returns the offer that is worth taking for the global, or NULL. */
static const struct offer *offer_for(const struct compilation *job, LLVMValueRef global) {
    const struct compile_options *options = job->options;
    if (!LLVMIsDeclaration(global) || !LLVMGetFirstUse(global))
        return NULL;
    uint32_t index = name_map_find(&options->runtimes->offer_indexes, name_of(global), strlen(name_of(global)));
    if (index == NAME_ABSENT)
        return NULL;
    const struct offer *offer = &BUFFER_ITEMS(&options->runtimes->offers, struct offer)[index];
    bool optimises = options->passes ? *options->passes : options->optimisation != OPTIMISE_O0;
    return offer->runtime < options->runtime_count && (optimises || offer->kind == OFFER_ALWAYS) ? offer : NULL;
}

/* Returns the oldest runtime that has something new for the module, or NAME_ABSENT. `asked` has the offers that were
 * wanted before, so that the search ends even if the linker takes none of them. */
static uint32_t choose_runtime(struct compilation *job, struct name_map *asked) {
    uint32_t oldest = NAME_ABSENT;
    FOR_EACH_GLOBAL (global, job->module) {
        const struct offer *offer = offer_for(job, global);
        if (offer && offer->runtime < oldest &&
            name_map_find(asked, name_of(global), strlen(name_of(global))) == NAME_ABSENT)
            oldest = offer->runtime;
    }
    FOR_EACH_GLOBAL (global, job->module) {
        const struct offer *offer = offer_for(job, global);
        if (offer && offer->runtime == oldest) {
            const char *name = compilation_keep(job, "", name_of(global), strlen(name_of(global)));
            name_map_add(asked, name, strlen(name), 0);
        }
    }
    job->out_of_memory |= asked->failed;
    return job->out_of_memory ? NAME_ABSENT : oldest;
}

static int link_runtime(struct compilation *job, uint32_t index) {
    const struct compile_input *bitcode = &BUFFER_ITEMS(&job->options->runtimes->bitcodes, struct compile_input)[index];
    LLVMModuleRef runtime = read_bitcode_lazily(job->context, bitcode->bytes, bitcode->size);
    bool has_failed = !runtime || LLVMLinkModules2(job->module, runtime);
    const char *cause = compilation_take_errors(job);
    job->has_runtime_code = true;
    if (!has_failed && !cause)
        return 0;
    return fail(THAW_ECOMPILE, "%s: cannot be merged with the host's runtime (%s); generate both with the same flags",
                job->name, cause ? cause : "no cause given");
}

int import_runtime_code(struct compilation *job) {
    if (!job->options->runtime_count)
        return 0;
    struct name_map asked = {0};
    int status = 0;
    for (uint32_t index; !status && (index = choose_runtime(job, &asked)) != NAME_ABSENT;)
        status = link_runtime(job, index);
    name_map_free(&asked);
    return status;
}

/* What a copy that was not inlined refers to must be neither compiled nor imported. LLVM's pipelines see to that from
 * O1 up, and the tiers need the copies. */
int drop_runtime_code(struct compilation *job) {
    bool has_leftovers = job->options->passes || job->options->optimisation == OPTIMISE_O0;
    return job->has_runtime_code && has_leftovers && !job->snapshot
               ? run_llvm_passes(job, "elim-avail-extern,globaldce")
               : 0;
}

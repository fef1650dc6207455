/*
 * With -flto, a linker merges the files' bitcode into one module, and renames static functions whose names clash. So
 * each file notes, as metadata, what only it knows: where its functions come from, and what it has inlined into them.
 *
 *     !thaw.files = !{FILE, ...}               FILE = !{!"source", !"hash of the input", i1 embeds_ir}
 *     define @f() !thaw.origin !{FILE, !"f", !"inlined", ...}
 */
#include "aotc/compilation.h"
#include "aotc/ir/ir.h"
#include "base/hash.h"
#include "base/strings.h"

#include <inttypes.h>

#define FILES "thaw.files"
#define ORIGIN "thaw.origin"

enum { FILE_SOURCE, FILE_HASH, FILE_EMBEDS_IR, FILE_FIELD_COUNT };
enum { ORIGIN_FILE, ORIGIN_NAME, ORIGIN_FIRST_INLINED };

static unsigned origin_kind(const struct compilation *job) {
    return LLVMGetMDKindIDInContext(job->context, ORIGIN, strlen(ORIGIN));
}

/* ---- Before the link ---- */

static LLVMMetadataRef make_string(const struct compilation *job, const char *text) {
    return LLVMMDStringInContext2(job->context, text, strlen(text));
}

/* The hash tells apart files of one name, from different folders. */
static LLVMMetadataRef describe_file(struct compilation *job) {
    const char *source = job->options->source ? job->options->source : LLVMGetSourceFileName(job->module, &(size_t){0});
    uint64_t hash = hash_bytes(0, job->inputs->bytes, job->inputs->size);
    LLVMValueRef embeds_ir = LLVMConstInt(LLVMInt1TypeInContext(job->context), job->options->embeds_ir, false);
    LLVMMetadataRef fields[] = {[FILE_SOURCE] = make_string(job, source),
                                [FILE_HASH] = make_string(job, compilation_format(job, "%" PRIx64, hash)),
                                [FILE_EMBEDS_IR] = LLVMValueAsMetadata(embeds_ir)};
    return LLVMMDNodeInContext2(job->context, fields, COUNT_OF(fields));
}

int write_origins(struct compilation *job) {
    LLVMMetadataRef file = describe_file(job);
    LLVMAddNamedMetadataOperand(job->module, FILES, LLVMMetadataAsValue(job->context, file));
    FOR_EACH (const struct method, method, &job->methods) {
        size_t count = ORIGIN_FIRST_INLINED + method->record.inlined_count;
        LLVMMetadataRef *fields = compilation_allocate(job, count * sizeof(LLVMMetadataRef));
        if (!fields)
            break;
        fields[ORIGIN_FILE] = file;
        fields[ORIGIN_NAME] = make_string(job, method->record.name);
        for (uint32_t i = 0; i < method->record.inlined_count; i++)
            fields[ORIGIN_FIRST_INLINED + i] =
                make_string(job, BUFFER_ITEMS(&job->inlined, const char *)[method->first_inlined + i]);
        LLVMGlobalSetMetadata(method->function, origin_kind(job), LLVMMDNodeInContext2(job->context, fields, count));
    }
    return 0;
}

/* ---- At the link ---- */

/* LLVM keeps one copy of each node and string, so their addresses stand for them. */
struct origin_key {
    LLVMValueRef file, name;
};

struct origin {
    struct origin_key key;
    LLVMValueRef node;
    const char *symbol; /* in the merged module */
};

struct origins {
    struct name_map by_symbol, by_key;
    uint32_t count;
    struct origin items[];
};

static const char *keep_string(struct compilation *job, LLVMValueRef string) {
    unsigned length;
    const char *text = string ? LLVMGetMDString(string, &length) : NULL;
    return text ? compilation_keep(job, "", text, length) : "";
}

/* NULL if the node has no such field. */
static LLVMValueRef field_of(LLVMValueRef node, unsigned index) {
    return node && LLVMIsAMDNode(node) && index < LLVMGetMDNodeNumOperands(node) ? LLVMGetOperand(node, index) : NULL;
}

static void embed_ir(struct compilation *job) {
    struct compile_options *options = compilation_allocate(job, sizeof *options);
    if (!options)
        return;
    *options = *job->options;
    options->embeds_ir = true;
    job->options = options;
}

static void read_files(struct compilation *job) {
    unsigned count = LLVMGetNamedMetadataNumOperands(job->module, FILES);
    LLVMValueRef *files = compilation_allocate(job, count * sizeof(LLVMValueRef));
    if (!files)
        return;
    LLVMGetNamedMetadataOperands(job->module, FILES, files);
    for (unsigned i = 0; i < count; i++) {
        struct fingerprint merged = merged_file_fingerprint(keep_string(job, field_of(files[i], FILE_SOURCE)));
        fingerprint_write(&job->fingerprints, &merged);
        LLVMValueRef embeds_ir = field_of(files[i], FILE_EMBEDS_IR);
        if (embeds_ir && LLVMIsAConstantInt(embeds_ir) && !LLVMIsNull(embeds_ir) && !job->options->embeds_ir)
            embed_ir(job);
    }
}

int read_origins(struct compilation *job) {
    if (job->options->link_time != AT_LINK)
        return 0;
    read_files(job);
    size_t count = 0;
    FOR_EACH_FUNCTION (function, job->module)
        count += !LLVMIsDeclaration(function);
    struct origins *origins = job->origins = compilation_allocate(job, sizeof *origins + count * sizeof(struct origin));
    FOR_EACH_FUNCTION (function, job->module) {
        LLVMMetadataRef attached =
            origins && !LLVMIsDeclaration(function) ? attached_metadata(function, ORIGIN, 0) : NULL;
        if (!attached)
            continue;
        LLVMValueRef node = LLVMMetadataAsValue(job->context, attached);
        struct origin *origin = &origins->items[origins->count];
        *origin = (struct origin){{field_of(node, ORIGIN_FILE), field_of(node, ORIGIN_NAME)},
                                  node,
                                  compilation_keep(job, "", name_of(function), strlen(name_of(function)))};
        name_map_add(&origins->by_symbol, origin->symbol, strlen(origin->symbol), origins->count);
        name_map_add(&origins->by_key, (const char *)&origin->key, sizeof origin->key, origins->count++);
        LLVMGlobalEraseMetadata(function, origin_kind(job));
    }
    job->out_of_memory |= origins && (origins->by_symbol.failed || origins->by_key.failed);
    return 0;
}

/* A name that its own file does not define is that of an inline function, of which another file may have a copy. */
void recall_inlining(struct compilation *job) {
    const struct origins *origins = job->origins;
    for (uint32_t i = 0; origins && i < origins->count; i++) {
        const struct origin *caller = &origins->items[i];
        struct origin_key callee = {caller->key.file, NULL};
        for (unsigned field = ORIGIN_FIRST_INLINED; (callee.name = field_of(caller->node, field)); field++) {
            uint32_t index = name_map_find(&origins->by_key, (const char *)&callee, sizeof callee);
            inlining_note(job, caller->symbol,
                          index == NAME_ABSENT ? keep_string(job, callee.name) : origins->items[index].symbol);
        }
    }
}

/* A function that a pass made is named after the one that it came from, as `f.specialized.1` is. */
void describe_origin(struct compilation *job, struct unit_method *method) {
    const struct origins *origins = job->origins;
    size_t length = origins ? strlen(method->name) : 0;
    for (; length; length--) {
        bool ends_a_part = !method->name[length] || method->name[length] == '.';
        uint32_t index = ends_a_part ? name_map_find(&origins->by_symbol, method->name, length) : NAME_ABSENT;
        if (index == NAME_ABSENT)
            continue;
        const struct origin_key *key = &origins->items[index].key;
        method->flags |= UNIT_MERGED;
        method->origin.name = compilation_format(job, "%s%s", keep_string(job, key->name), method->name + length);
        method->origin.source = keep_string(job, field_of(key->file, FILE_SOURCE));
        return;
    }
}

void origins_free(struct origins *origins) {
    if (!origins)
        return;
    name_map_free(&origins->by_symbol);
    name_map_free(&origins->by_key);
}

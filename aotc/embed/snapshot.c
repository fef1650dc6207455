/*
 * Embeds a unit's IR in its object, with a table of links that the linker fills with the addresses of its globals.
 *
 * The snapshot is the same IR that the object's code is made from, so a later body of a method has the same signature
 * and attributes. For a lazy module that is the input, after early.c has run.
 */
#include "aotc/embed/snapshot.h"

#include "aotc/embed/early.h"
#include "aotc/embed/libcalls.h"
#include "aotc/embed/survey.h"
#include "aotc/ir/ir.h"
#include "base/strings.h"
#include "format/snapshot.h"

#include <llvm-c/BitReader.h>
#include <llvm-c/BitWriter.h>
#include <llvm-c/DebugInfo.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <stdio.h>
#include <stdlib.h>
#include <zlib.h>

/* Below this many instructions, compiling everything well takes about a second. */
enum { LARGE_MODULE = 20000 };

struct link {
    LLVMValueRef global; /* NULL if it gets no address */
    uint32_t flags;
    bool is_direct, is_only_called;
};

struct snapshot {
    struct compile_options lazy_options;
    enum optimisation asked_level;
    bool is_lazy, promotes, has_changed, has_lines;
    struct buffer links, libcalls;
    struct buffer stored; /* empty if the input is stored as it is */
    struct buffer held;   /* see hold_back_functions() */
    size_t bitcode_size;
};

static bool has_debug_information(LLVMModuleRef module) {
    return LLVMGetNamedMetadataNumOperands(module, "llvm.dbg.cu");
}

/* ---- Laziness ---- */

/* Resolvers run before anything can be compiled, and coroutines and macros cross from one function to another. */
bool needs_compiling_whole(const struct compilation *job, LLVMModuleRef module) {
    if (job->options->laziness == LAZY_IF_LARGE && has_debug_information(module))
        return true;
    size_t length;
    const char *assembly = LLVMGetModuleInlineAsm(module, &length);
    FOR_EACH_FUNCTION (function, module)
        if (starts_with(name_of(function), "llvm.coro."))
            return true;
    return LLVMGetFirstGlobalIFunc(module) || (length && memmem(assembly, length, ".macro", strlen(".macro")));
}

/* Returns how many of the instructions that it adds to `*size` are separable. */
static uint64_t add_link(struct compilation *job, LLVMValueRef global, uint64_t *size) {
    uint64_t before = *size;
    struct link link = {global, .flags = 0};
    if (LLVMIsAFunction(global) && is_emitted(global))
        link.flags = survey_function(global, size);
    if (is_linked(global))
        buffer_append(&job->snapshot->links, &link, sizeof link);
    return link.flags ? *size - before : 0;
}

/* Lists the links in the order of the bitcode. Returns whether the module is large, and enough of it separable. */
static bool list_links(struct compilation *job) {
    uint64_t size = 0, separable_size = 0;
    job->snapshot->links.size = 0;
    FOR_EACH (LLVMValueRef, global, &job->partial_globals)
        add_link(job, *global, &size);
    if (!job->partial_globals.size)
        FOR_EACH_GLOBAL (global, job->module)
            separable_size += add_link(job, global, &size);
    job->out_of_memory |= job->snapshot->links.failed;
    return job->partial_globals.size || (size >= LARGE_MODULE && size - separable_size <= size / EAGER_SHARE);
}

static bool should_be_lazy(struct compilation *job) {
    return !needs_compiling_whole(job, job->module) && (list_links(job) || job->options->laziness == LAZY_IF_POSSIBLE);
}

int choose_laziness(struct compilation *job) {
    const struct compile_options *options = job->options;
    if ((!options->laziness && !options->embeds_ir) ||
        !(job->snapshot = compilation_allocate(job, sizeof *job->snapshot)))
        return 0;
    struct snapshot *snapshot = job->snapshot;
    snapshot->promotes = options->optimisation != OPTIMISE_O0;
    snapshot->is_lazy = options->laziness && should_be_lazy(job);
    if (snapshot->is_lazy) {
        snapshot->asked_level = options->optimisation;
        snapshot->lazy_options = *options;
        snapshot->lazy_options.optimisation = OPTIMISE_O0;
        job->options = &snapshot->lazy_options;
    } else if (!options->embeds_ir || !snapshot->promotes) {
        snapshot_free(job);
    }
    return 0;
}

int narrow_optimisation(struct compilation *job) {
    struct snapshot *snapshot = job->snapshot;
    if (!snapshot || !snapshot->is_lazy || !snapshot->promotes || job->partial_globals.size)
        return 0;
    snapshot->has_changed = !was_optimised(job->module);
    int status = snapshot->has_changed ? mark_tail_calls(job) : 0;
    if (!status && hold_back_functions(job, snapshot->has_changed, &snapshot->held))
        snapshot->lazy_options.optimisation = snapshot->asked_level;
    return status;
}

void end_narrowed_optimisation(struct compilation *job) {
    if (!job->snapshot)
        return;
    release_functions(&job->snapshot->held);
    job->snapshot->lazy_options.optimisation = OPTIMISE_O0;
}

/* ---- The bitcode ---- */

static bool keep_only_lines(const struct compilation *job, LLVMModuleRef module) {
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMErrorRef error = LLVMRunPasses(module, "strip-nonlinetable-debuginfo", job->machine, options);
    LLVMDisposePassBuilderOptions(options);
    if (error)
        LLVMConsumeError(error);
    return !error;
}

/* Types and variables would triple the size. They are stripped from a parsed copy, as LLVM 19 cannot clone label
 * addresses. */
static LLVMMemoryBufferRef write_bitcode(struct compilation *job) {
    LLVMMemoryBufferRef bitcode = LLVMWriteBitcodeToMemoryBuffer(job->module);
    LLVMModuleRef copy;
    if (!has_debug_information(job->module) || LLVMParseBitcodeInContext2(job->context, bitcode, &copy))
        return bitcode;
    LLVMDisposeMemoryBuffer(bitcode);
    if (!(job->snapshot->has_lines = keep_only_lines(job, copy)))
        LLVMStripModuleDebugInfo(copy);
    bitcode = LLVMWriteBitcodeToMemoryBuffer(copy);
    LLVMDisposeModule(copy);
    return bitcode;
}

/* A lazy module needs its bitcode at once, so compressing it would only cost time. */
static void store(struct snapshot *snapshot, const void *bitcode, size_t size) {
    snapshot->bitcode_size = size;
    if (snapshot->is_lazy) {
        buffer_append(&snapshot->stored, bitcode, size);
        return;
    }
    uLongf stored_size = compressBound(size);
    uint8_t *room = buffer_extend(&snapshot->stored, stored_size);
    snapshot->stored.failed |= room && compress(room, &stored_size, bitcode, size) != Z_OK;
    snapshot->stored.size = stored_size;
}

int take_snapshot(struct compilation *job) {
    struct snapshot *snapshot = job->snapshot;
    if (!snapshot)
        return 0;
    bool has_changed = snapshot->has_changed || job->inlining || !snapshot->is_lazy;
    if (has_changed)
        list_links(job);
    bool needs_stripping = has_debug_information(job->module) && !job->partial_globals.size;
    if (!has_changed && !needs_stripping && job->input_count == 1 &&
        bitcode_has_magic(job->inputs->bytes, job->inputs->size)) {
        snapshot->bitcode_size = job->inputs->size;
    } else {
        LLVMMemoryBufferRef bitcode = write_bitcode(job);
        store(snapshot, LLVMGetBufferStart(bitcode), LLVMGetBufferSize(bitcode));
        LLVMDisposeMemoryBuffer(bitcode);
    }
    if (snapshot->is_lazy && has_debug_information(job->module))
        LLVMStripModuleDebugInfo(job->module);
    job->out_of_memory |= snapshot->stored.failed;
    if (snapshot->bitcode_size > INT32_MAX / 2)
        return fail(THAW_ELIMIT, "%s: too much IR to keep in an object; split it", job->name);
    return 0;
}

/* ---- The links ---- */

static bool is_executable(const struct compilation *job) {
    LLVMMetadataRef level = LLVMGetModuleFlag(job->module, "PIE Level", strlen("PIE Level"));
    return level && !LLVMIsNull(LLVMGetOperand(LLVMMetadataAsValue(job->context, level), 0));
}

/* Whether all uses of a label can move with its body. A table of distances between labels cannot: it stays in the
 * object. */
static bool labels_travel(LLVMValueRef value) {
    FOR_EACH_USE (use, value) {
        LLVMValueRef user = LLVMGetUser(use);
        if (LLVMIsAGlobalValue(user) ? !starts_with(section_of(user), LABELS_MARK)
                                     : LLVMIsConstant(user) && !labels_travel(user))
            return false;
    }
    return true;
}

static bool can_move(const struct method *method) {
    FOR_EACH_BLOCK (block, method->function)
        if (!labels_travel(LLVMBasicBlockAsValue(block)))
            return false;
    return !method->record.pin;
}

/* Chooses the relocation that the code would use, since another could change how the linker treats the symbol. */
static void choose_form(struct link *link, bool binds_here, bool knows_uses) {
    LLVMValueRef global = link->global;
    bool is_ifunc = LLVMIsAGlobalIFunc(global), is_declared = !is_emitted(global);
    if (!is_reachable(global) || is_label_table(global) || (knows_uses && is_declared && !LLVMGetFirstUse(global))) {
        *link = (struct link){0};
        return;
    }
    link->is_only_called = knows_uses && (is_ifunc || is_declared) && LLVMGetLinkage(global) != LLVMExternalWeakLinkage;
    FOR_EACH_USE (use, global)
        link->is_only_called = link->is_only_called && is_callee_use(use);
    link->is_direct =
        !is_ifunc && (is_local(global) || (is_strong(global) && (binds_here || LLVMGetVisibility(global))));
}

int choose_separable(struct compilation *job) {
    struct snapshot *snapshot = job->snapshot;
    if (!snapshot)
        return 0;
    bool binds_here = job->options->binding == BIND_LOCALLY || is_executable(job);
    struct name_map indexes = {0};
    for (uint32_t i = 0; i < method_count(job); i++)
        name_map_add(&indexes, (const char *)&method_at(job, i)->function, sizeof(LLVMValueRef), i);
    FOR_EACH (struct link, link, &snapshot->links) {
        uint32_t index = number_of(&indexes, link->global);
        struct method *method = index == NAME_ABSENT ? NULL : method_at(job, index);
        if (!method || !can_move(method))
            link->flags = 0;
        else if (!snapshot->promotes)
            link->flags &= LINK_IS_SEPARABLE;
        else if (method->record.flags & UNIT_REPLACEABLE)
            link->flags &= ~(uint32_t)LINK_IS_INLINABLE;
        if (link->flags & LINK_IS_OPTIMISABLE && !snapshot->is_lazy)
            link->flags |= survey_loops(link->global);
        if (link->flags && snapshot->is_lazy)
            method->record.flags |= UNIT_DEFERRED;
        choose_form(link, binds_here, !job->partial_globals.size);
    }
    job->out_of_memory |= indexes.failed;
    name_map_free(&indexes);
    if (snapshot->is_lazy) {
        predict_libcalls(job, &snapshot->libcalls);
        defer_methods(job);
    }
    return 0;
}

static LLVMThreadLocalMode thread_local_mode(LLVMValueRef global) {
    LLVMValueRef variable = LLVMIsAGlobalVariable(follow_aliases(global));
    return variable ? LLVMGetThreadLocalMode(variable) : LLVMNotThreadLocal;
}

/* Writes a function that returns a thread-local variable's address. The linker relaxes it like the unit's own code. */
static void put_accessor(const struct link *link, const char *symbol, size_t index, struct buffer *out) {
    buffer_printf(out, "\t.pushsection .text,\"ax\",@progbits\n.Lthaw.accessor.%zu:\n\t.cfi_startproc\n", index);
    if (thread_local_mode(link->global) >= LLVMInitialExecTLSModel)
        buffer_printf(out, "\tmovq %%fs:0, %%rax\n\taddq \"%s\"@GOTTPOFF(%%rip), %%rax\n", symbol);
    else
        buffer_printf(out,
                      "\tpushq %%rax\n\t.cfi_def_cfa_offset 16\n\t.byte 0x66\n\tleaq \"%s\"@TLSGD(%%rip), %%rdi\n"
                      "\t.byte 0x66, 0x66, 0x48\n\tcallq __tls_get_addr@PLT\n\tpopq %%rcx\n\t.cfi_def_cfa_offset 8\n",
                      symbol);
    buffer_printf(out, "\tretq\n\t.cfi_endproc\n\t.popsection\n\t.long .Lthaw.accessor.%zu-., 0\n", index);
}

static void put_link(const struct listing *listing, const struct link *link, size_t index, struct buffer *out) {
    if (!link->global) {
        buffer_printf(out, "\t.quad 0\n");
        return;
    }
    struct buffer symbol = {0}, alias = {0};
    buffer_printf(&symbol, "%s%s", assembly_prefix(link->global), name_of(link->global));
    buffer_printf(&alias, ".L%s$local", name_of(link->global));
    const char *name = (const char *)symbol.bytes;
    if (symbol.failed || alias.failed)
        out->failed = true;
    else if (thread_local_mode(link->global))
        put_accessor(link, name, index, out);
    else if (name_map_find(&listing->labels, (const char *)alias.bytes, alias.size) != NO_LINE)
        buffer_printf(out, "\t.long \"%s\"-., %u\n", (const char *)alias.bytes, link->flags);
    else if (link->is_direct || link->is_only_called)
        buffer_printf(out, "\t.long \"%s\"%s-., %u\n", name, link->is_direct ? "" : "@PLT", link->flags);
    else
        buffer_printf(out, "\t.long \"%s\"@GOTPCREL, %u\n", name, link->flags | LINK_IS_INDIRECT);
    buffer_free(&symbol);
    buffer_free(&alias);
}

/* Lists the symbols that the assembly uses. Code generation drops some, such as an unneeded personality routine. */
static void list_mentions(const struct listing *listing, struct name_map *mentioned) {
    for (const struct line *line = listing->lines; line < listing->lines + listing->count; line++) {
        struct span operands, symbol;
        if (line->kind != LINE_INSTRUCTION && line->kind != LINE_DIRECTIVE)
            continue;
        for (line_word(line, &operands); next_symbol(&operands, &symbol);)
            if (!span_starts(symbol, ".LBB"))
                name_map_add(mentioned, symbol.text, symbol.length, 0);
    }
}

/* A link must not import what the object's own code does not. */
static bool is_needless(const struct compilation *job, const struct name_map *mentioned, LLVMValueRef global) {
    return !job->snapshot->is_lazy && !is_emitted(global) &&
           name_map_find(mentioned, name_of(global), strlen(name_of(global))) == NAME_ABSENT;
}

void put_snapshot_links(const struct compilation *job, const struct listing *listing, struct buffer *out) {
    if (!job->snapshot)
        return;
    buffer_printf(out,
                  "\t.section " SNAPSHOT_NOTE_SECTION ",\"a\",@note\n\t.balign 4\n\t.long %zu, 4, %d\n"
                  "\t.asciz \"" SNAPSHOT_NOTE_NAME "\"\n\t.balign 4\n\t.long .Lthaw.snapshot-.\n",
                  sizeof SNAPSHOT_NOTE_NAME, SNAPSHOT_NOTE_TYPE);
    buffer_printf(out, "\t.section " SNAPSHOT_SECTION ",\"a\",@progbits\n\t.balign %d\n.Lthaw.snapshot:\n\t.zero %zu\n",
                  SNAPSHOT_ALIGNMENT, sizeof(struct snapshot_header));
    const struct link *links = BUFFER_ITEMS(&job->snapshot->links, struct link);
    struct name_map linked = {0}, mentioned = {0};
    if (!job->snapshot->is_lazy)
        list_mentions(listing, &mentioned);
    for (size_t i = 0; i < BUFFER_COUNT(&job->snapshot->links, struct link); i++) {
        struct link link =
            links[i].global && !is_needless(job, &mentioned, links[i].global) ? links[i] : (struct link){0};
        put_link(listing, &link, i, out);
        if (link.global)
            name_map_add(&linked, name_of(link.global), strlen(name_of(link.global)), 0);
    }
    put_libcalls(listing, &job->snapshot->libcalls, &linked, out);
    out->failed |= linked.failed || mentioned.failed;
    name_map_free(&mentioned);
    name_map_free(&linked);
}

static struct snapshot_header header_of(const struct compilation *job, const struct object_section *assembled) {
    const struct snapshot *snapshot = job->snapshot;
    size_t stored_size = snapshot->stored.size ? snapshot->stored.size : snapshot->bitcode_size;
    struct snapshot_header header = {.version = SNAPSHOT_VERSION,
                                     .flags = snapshot->is_lazy ? SNAPSHOT_IS_LAZY : SNAPSHOT_IS_COMPRESSED,
                                     .link_count = (uint32_t)BUFFER_COUNT(&snapshot->links, struct link),
                                     .stored_size = (uint32_t)stored_size,
                                     .bitcode_size = (uint32_t)snapshot->bitcode_size};
    size_t libcalls_size = assembled->size - sizeof header - header.link_count * sizeof(struct snapshot_link);
    header.libcall_count = (uint32_t)(libcalls_size / sizeof(struct snapshot_libcall));
    header.flags |= job->options->binding == BIND_LOCALLY ? SNAPSHOT_IS_FOR_LOADER : 0;
    header.flags |= job->partial_globals.size ? SNAPSHOT_IS_UNREAD : 0;
    header.flags |= snapshot->has_lines ? SNAPSHOT_HAS_LINES : 0;
    snprintf(header.cpu, sizeof header.cpu, "%s", job->options->cpu ? job->options->cpu : "x86-64");
    return header;
}

size_t complete_snapshot_size(const struct compilation *job, const struct object_section *assembled) {
    struct snapshot_header header = header_of(job, assembled);
    return snapshot_size(&header);
}

void complete_snapshot(const struct compilation *job, const struct object_section *assembled, uint8_t *out) {
    struct snapshot_header header = header_of(job, assembled);
    const struct buffer *stored = &job->snapshot->stored;
    size_t size = snapshot_size(&header), used = assembled->size + header.stored_size;
    memcpy(out, assembled->bytes, assembled->size);
    memcpy(out, &header, sizeof header);
    memcpy(out + assembled->size, stored->size ? stored->bytes : job->inputs->bytes, header.stored_size);
    memset(out + used, 0, size - used);
    header.digest = digest_bytes((struct digest){0}, out, size);
    memcpy(out, &header, sizeof header);
}

void snapshot_free(struct compilation *job) {
    buffer_free(&job->partial_globals);
    if (!job->snapshot)
        return;
    buffer_free(&job->snapshot->links);
    buffer_free(&job->snapshot->libcalls);
    buffer_free(&job->snapshot->stored);
    job->snapshot = NULL;
}

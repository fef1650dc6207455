/*
 * Predicts and lists a unit's libcalls. One that is certain gets a strong reference, which takes it from an archive and
 * fails the load if it is missing. Any other gets a weak reference.
 */
#include "aotc/embed/libcalls.h"

#include "aotc/embed/blocks.h"
#include "aotc/embed/survey.h"
#include "aotc/ir/ir.h"
#include "base/strings.h"
#include "format/snapshot.h"

#include <stdio.h>

/* LLVM copies or fills fewer bytes than this without a call. */
enum { INLINE_COPY_LIMIT = 512 };

struct libcall {
    char name[LIBCALL_NAME_SIZE];
    bool is_certain;
};

/* What a module's instructions need, apart from intrinsics. */
enum {
    NEEDS_REMAINDER = 1,
    NEEDS_WIDE_INTEGERS = 2,
    NEEDS_QUADS = 4,
    NEEDS_HALVES = 8,
    NEEDS_WIDE_ATOMICS = 16,
    NEEDS_UNWINDING = 32,
    NEEDS_CANARY = 64,
};

static const struct {
    unsigned need;
    const char *names;
} families[] = {
    {NEEDS_REMAINDER, "fmod fmodf fmodl fmodf128"},
    {NEEDS_WIDE_INTEGERS, "__divti3 __udivti3 __modti3 __umodti3 __fixsfti __fixdfti __fixxfti __fixtfti __fixunssfti "
                          "__fixunsdfti __fixunsxfti __fixunstfti __floattisf __floattidf __floattixf __floattitf "
                          "__floatuntisf __floatuntidf __floatuntixf __floatuntitf"},
    {NEEDS_QUADS, "__addtf3 __subtf3 __multf3 __divtf3 __eqtf2 __netf2 __getf2 __gttf2 __letf2 __lttf2 __unordtf2 "
                  "__fixtfsi __fixtfdi __fixunstfsi __fixunstfdi __floatsitf __floatditf __floatunsitf __floatunditf "
                  "__extendsftf2 __extenddftf2 __extendxftf2 __trunctfsf2 __trunctfdf2 __trunctfxf2"},
    {NEEDS_HALVES, "__extendhfsf2 __extendhfdf2 __extendhfxf2 __extendhftf2 __truncsfhf2 __truncdfhf2 __truncxfhf2 "
                   "__trunctfhf2 __truncsfbf2 __truncdfbf2 __truncxfbf2 __trunctfbf2 __fixhfti __fixunshfti "
                   "__floattihf __floatuntihf"},
    {NEEDS_WIDE_ATOMICS, "__atomic_load __atomic_store __atomic_exchange __atomic_compare_exchange __atomic_load_16 "
                         "__atomic_store_16 __atomic_exchange_16 __atomic_compare_exchange_16 __atomic_fetch_add_16 "
                         "__atomic_fetch_sub_16 __atomic_fetch_and_16 __atomic_fetch_or_16 __atomic_fetch_xor_16 "
                         "__atomic_fetch_nand_16"},
    {NEEDS_UNWINDING, "_Unwind_Resume"},
    {NEEDS_CANARY, "__stack_chk_fail"},
};

/* What LLVM may call in place of a function or an intrinsic. */
static const struct {
    const char *callees, *names;
} substitutes[] = {
    {"printf", "puts putchar"},
    {"fprintf fputs fwrite", "fputc fputs fwrite"},
    {"sprintf strcat strncat strcpy stpcpy strchr fputs", "strlen strcpy stpcpy memchr"},
    {"strcmp strncmp memcmp", "memcmp bcmp"},
    {"llvm.sin.* llvm.cos.* sin sinf sinl cos cosf cosl", "sincos sincosf sincosl sincosf128"},
    {"llvm.pow.* llvm.exp2.* pow powf exp2 exp2f", "exp2 exp2f exp10 exp10f ldexp ldexpf sqrt sqrtf"},
    {"llvm.powi.*", "__powisf2 __powidf2 __powixf2 __powitf2"},
    {"llvm.minnum.* llvm.maxnum.*", "fmin fminf fminl fminf128 fmax fmaxf fmaxl fmaxf128"},
    {"llvm.get.fp* llvm.set.fp* llvm.reset.fp*", "fegetenv fesetenv fegetmode fesetmode"},
};

static void add(struct buffer *libcalls, const char *stem, size_t length, const char *suffix, bool is_certain) {
    struct libcall added = {.is_certain = is_certain};
    snprintf(added.name, sizeof added.name, "%.*s%s", (int)length, stem, suffix);
    FOR_EACH (struct libcall, libcall, libcalls) {
        if (same_text(libcall->name, added.name)) {
            libcall->is_certain |= is_certain;
            return;
        }
    }
    buffer_append(libcalls, &added, sizeof added);
}

static void add_possible(struct buffer *libcalls, const char *names) {
    for (size_t length; *names; names += length + (names[length] == ' '))
        add(libcalls, names, length = strcspn(names, " "), "", false);
}

/* `stem` is the name of the function for a double. */
static void add_math(struct buffer *libcalls, const char *stem, LLVMTypeRef type, bool is_certain) {
    LLVMTypeKind kind = LLVMGetTypeKind(scalar_of(type));
    bool is_quad = kind == LLVMFP128TypeKind;
    const char *suffix = kind == LLVMDoubleTypeKind ? "" : kind == LLVMX86_FP80TypeKind || is_quad ? "l" : "f";
    add(libcalls, stem, strlen(stem), suffix, is_certain && !is_quad);
    if (is_quad)
        add(libcalls, stem, strlen(stem), "f128", false);
}

/* ---- Intrinsics ---- */

/* Whether a caller is known to lack the feature. Only clang lists all of a function's features, and then has +cx8. */
static bool is_called_without(LLVMValueRef intrinsic, const char *feature) {
    FOR_EACH_USE (use, intrinsic) {
        unsigned length;
        LLVMValueRef caller = function_of(LLVMGetUser(use));
        const char *features = string_attribute(caller, "target-features", &length);
        if (features && memmem(features, length, "+cx8", strlen("+cx8")) &&
            !memmem(features, length, feature, strlen(feature)))
            return true;
    }
    return false;
}

static bool is_given_many_bytes(LLVMValueRef intrinsic) {
    FOR_EACH_USE (use, intrinsic) {
        LLVMValueRef size = LLVMGetOperand(LLVMGetUser(use), 2);
        if (!LLVMIsAConstantInt(size) || LLVMConstIntGetZExtValue(size) > INLINE_COPY_LIMIT)
            return true;
    }
    return false;
}

static void add_for_intrinsic(struct buffer *libcalls, LLVMValueRef intrinsic, bool is_unread) {
    static const char constrained[] = "llvm.experimental.constrained.";
    const char *name = name_of(intrinsic);
    name += strlen(starts_with(name, constrained) ? constrained : "llvm.");
    char stem[LIBCALL_NAME_SIZE];
    snprintf(stem, sizeof stem, "%.*s", (int)strcspn(name, "."), name);
    LLVMTypeRef type = LLVMCountParams(intrinsic) ? LLVMTypeOf(LLVMGetParam(intrinsic, 0)) : NULL;
    if (!type)
        return;
    if (is_one_of(name, "memcpy.p* memmove.p* memset.p*"))
        add(libcalls, stem, strlen(stem), "", is_unread || is_given_many_bytes(intrinsic));
    else if (is_one_of(stem, "sin cos tan asin acos atan atan2 sinh cosh tanh exp exp2 exp10 log log2 log10 pow lround "
                             "llround frem"))
        add_math(libcalls, same_text(stem, "frem") ? "fmod" : stem, type, true);
    else if (is_one_of(stem, "floor ceil trunc round roundeven nearbyint fma"))
        add_math(libcalls, stem, type, is_called_without(intrinsic, same_text(stem, "fma") ? "+fma" : "+sse4.1"));
    else if (is_one_of(stem, "rint lrint llrint ldexp frexp modf sincos") ||
             (same_text(stem, "sqrt") && LLVMGetTypeKind(scalar_of(type)) == LLVMFP128TypeKind))
        add_math(libcalls, stem, type, false);
}

/* ---- Instructions ---- */

static unsigned needs_of_type(LLVMTypeRef type) {
    LLVMTypeKind kind = LLVMGetTypeKind(scalar_of(type));
    if (kind == LLVMIntegerTypeKind)
        return LLVMGetIntTypeWidth(scalar_of(type)) > 64 ? NEEDS_WIDE_INTEGERS : 0;
    return kind == LLVMFP128TypeKind                                ? NEEDS_QUADS
           : kind == LLVMHalfTypeKind || kind == LLVMBFloatTypeKind ? NEEDS_HALVES
                                                                    : 0;
}

static unsigned add_for_instruction(struct buffer *libcalls, LLVMValueRef instruction) {
    static const char *const divisions[] = {
        [LLVMSDiv] = "__divti3", [LLVMUDiv] = "__udivti3", [LLVMSRem] = "__modti3", [LLVMURem] = "__umodti3"};
    LLVMOpcode opcode = LLVMGetInstructionOpcode(instruction);
    LLVMTypeRef type = LLVMTypeOf(instruction);
    if (opcode == LLVMResume)
        return NEEDS_UNWINDING;
    if (opcode == LLVMFRem)
        add_math(libcalls, "fmod", type, true);
    if ((size_t)opcode < COUNT_OF(divisions) && divisions[opcode] && LLVMGetIntTypeWidth(scalar_of(type)) == 128)
        add(libcalls, divisions[opcode], strlen(divisions[opcode]), "",
            !LLVMIsConstant(LLVMGetOperand(instruction, 1)));
    bool converts = LLVMIsACastInst(instruction) || opcode == LLVMFCmp;
    return needs_of_type(type) | (converts ? needs_of_type(LLVMTypeOf(LLVMGetOperand(instruction, 0))) : 0);
}

void predict_libcalls(struct compilation *job, struct buffer *libcalls) {
    bool is_unread = job->partial_globals.size;
    unsigned needs = is_unread ? ~0U : 0;
    add_possible(libcalls, "memcpy memmove memset"); /* which any loop can become */
    FOR_EACH_FUNCTION (function, job->module) {
        if (LLVMIsDeclaration(function) && (is_unread || LLVMGetFirstUse(function))) {
            for (size_t i = 0; i < COUNT_OF(substitutes); i++)
                if (is_one_of(name_of(function), substitutes[i].callees))
                    add_possible(libcalls, substitutes[i].names);
            if (LLVMGetIntrinsicID(function))
                add_for_intrinsic(libcalls, function, is_unread);
        } else if (!is_unread && is_emitted(function)) {
            needs |= has_stack_protector(function) ? NEEDS_CANARY : 0;
            FOR_EACH_INSTRUCTION (instruction, function)
                needs |= add_for_instruction(libcalls, instruction);
        }
    }
    for (size_t i = 0; i < COUNT_OF(families); i++)
        if (needs & families[i].need)
            add_possible(libcalls, families[i].names);
    job->out_of_memory |= libcalls->failed;
}

/* ---- Writing ---- */

/* Returns whether the name was not in the map. */
static bool claim(struct name_map *linked, struct span name) {
    if (name.length >= LIBCALL_NAME_SIZE || name_map_find(linked, name.text, name.length) != NAME_ABSENT)
        return false;
    name_map_add(linked, name.text, name.length, 0);
    return true;
}

static void put_libcall(struct span name, const char *modifier, uint32_t flags, struct buffer *out) {
    int length = (int)name.length;
    buffer_printf(out, "\t.long \"%.*s\"%s, %u\n\t.ascii \"%.*s\"\n\t.zero %d\n", length, name.text, modifier, flags,
                  length, name.text, LIBCALL_NAME_SIZE - length);
}

void put_libcalls(const struct listing *listing, const struct buffer *predicted, struct name_map *linked,
                  struct buffer *out) {
    for (const struct line *line = listing->lines; line < listing->lines + listing->count; line++) {
        struct span operands, name;
        if (line->kind != LINE_INSTRUCTION || line->is_inline || !memchr(line->all.text, '@', line->all.length) ||
            !span_is_one_of(line_word(line, &operands), "call* j*") || !next_symbol(&operands, &name))
            continue;
        if ((span_starts(operands, "@PLT") || span_starts(operands, "@GOTPCREL")) && !span_is(name, "__tls_get_addr") &&
            claim(linked, name))
            put_libcall(name, "@PLT-.", 0, out);
    }
    FOR_EACH (const struct libcall, libcall, predicted) {
        struct span name = {libcall->name, strlen(libcall->name)};
        if (!claim(linked, name))
            continue;
        if (!libcall->is_certain && name_map_find(&listing->labels, name.text, name.length) == NO_LINE)
            buffer_printf(out, "\t.weak \"%s\"\n", libcall->name);
        put_libcall(name, "@GOTPCREL", LINK_IS_INDIRECT, out);
    }
}

#include "jit/codegen/attributes.h"

#include "base/strings.h"

#include <llvm-c/TargetMachine.h>
#include <pthread.h>

/* The second says that the attribute makes no difference to its function's callers. */
enum { IS_KNOWN = 1 << 15, IS_PRIVATE = 1 << 14 };
enum { KIND_LIMIT = 256, ATTRIBUTE_LIMIT = 64, NAME_LIMIT = 64 };

/* Each of these is a promise or a wish that only an optimiser uses, or asks for what this code does anyway. */
static const char harmless_kinds[] =
    "align allocalign allockind allocptr allocsize alwaysinline builtin captures cold convergent dead_on_return "
    "dead_on_unwind dereferenceable dereferenceable_or_null disable_sanitizer_instrumentation elementtype hot immarg "
    "initializes inlinehint memory minsize mustprogress noalias nobuiltin nocallback nocapture nocreateundeforpoison "
    "noduplicate nofpclass nofree noinline nomerge nonlazybind nonnull noprofile norecurse noredzone noreturn "
    "nosanitize_bounds nosanitize_coverage nosync noundef nounwind null_pointer_is_valid optdebug optnone optsize "
    "range readnone readonly sanitize_address sanitize_memory sanitize_thread skipprofile speculatable uwtable "
    "willreturn writable writeonly";
static const char harmless_strings[] =
    "alloc-family alloc-variant-zeroed approx-func-fp-math denormal-fp-math denormal-fp-math-f32 frame-pointer "
    "function-inline-cost-multiplier less-precise-fpmad min-legal-vector-width modular-format no-builtin-* no-builtins "
    "no-infs-fp-math "
    "no-nans-fp-math no-signed-zeros-fp-math no-trapping-math prefer-vector-width stack-protector-buffer-size "
    "thaw-replaceable thaw-unoptimised tune-cpu unsafe-fp-math";

/* These ask for something of a function's own code that the generator cannot do. */
static const char private_kinds[] = "alignstack naked nocf_check noimplicitfloat safestack strictfp";
static const char private_strings[] =
    "fentry-call instrument-function-* no-jump-tables patchable-function* stackrealign "
    "warn-stack-size zero-call-used-regs";

static const struct {
    const char *name;
    uint16_t meaning;
} meaningful_kinds[] = {
    {"zeroext", ASKS_ZERO_EXTENSION},
    {"signext", ASKS_SIGN_EXTENSION},
    {"byval", ASKS_COPY},
    {"sret", IS_RESULT_POINTER},
    {"returned", IS_RETURNED},
    {"returns_twice", RETURNS_TWICE},
    {"ssp", ASKS_CANARY},
    {"sspstrong", ASKS_CANARY},
    {"sspreq", ASKS_CANARY | ASKS_CANARY_ALWAYS},
};

/* The generator needs the first list. The others only add instructions, so either sign is harmless. */
static const char baseline_features[] = "64bit cmov cx8 fxsr mmx sse sse2 x87";
static const char features_implying_fma[] = "avx10* avx512* fma4 xop";
static const char optional_features[] =
    "adx aes amx-* avx avx2 avxifma avxneconvert avxvnni* bmi bmi2 ccmp cf cldemote clflushopt clwb clzero cmpccxadd "
    "crc32 cx16 enqcmd evex512 f16c fsgsbase gfni hreset invpcid kl lwp lzcnt movbe movdir64b movdiri movrs mwaitx ndd "
    "nf pclmul pconfig pku popcnt ppx prefetchi prefetchwt1 prfchw ptwrite push2pop2 raoint rdpid rdpru rdrnd rdseed "
    "rtm sahf serialize sgx sha sha512 shstk sm3 sm4 sse3 sse4.1 sse4.2 sse4a ssse3 tbm tsxldtrk uintr usermsr vaes "
    "vpclmulqdq waitpkg wbnoinvd widekl xsave xsavec xsaveopt xsaves zu";

/* A space in a flag's name is written as an underscore. */
static const char harmless_module_flags[] =
    "CG_Profile Debug_Info_Version Dwarf_Version EnableSplitLTOUnit PIC_Level PIE_Level ProfileSummary RtLibUseGOT "
    "SemanticInterposition ThinLTO UnifiedLTO Virtual_Function_Elim cf-protection-return "
    "debug-info-assignment-tracking direct-access-external-data frame-pointer nosanitize_address probe-stack "
    "uwtable wchar_size";

/* Makes a word for is_one_of(). A text that is too long becomes one that no list has. */
static const char *copy_word(const char *text, size_t length, char word[NAME_LIMIT]) {
    if (length >= NAME_LIMIT)
        return "?";
    for (size_t i = 0; i < length; i++)
        word[i] = (char)(text[i] == ' ' ? '_' : text[i]);
    word[length] = 0;
    return word;
}

/* ---- Attributes that LLVM numbers ---- */

static uint16_t meanings_by_kind[KIND_LIMIT];

/* A name that this version of LLVM lacks has the kind 0, which no attribute has. */
static void learn(const char *names, uint16_t meaning) {
    for (size_t length; *names; names += length + (names[length] == ' ')) {
        length = strcspn(names, " ");
        unsigned kind = LLVMGetEnumAttributeKindForName(names, length);
        if (kind < KIND_LIMIT)
            meanings_by_kind[kind] = meaning;
    }
}

static void learn_kinds(void) {
    learn(harmless_kinds, IS_KNOWN);
    learn(private_kinds, IS_PRIVATE);
    for (size_t i = 0; i < COUNT_OF(meaningful_kinds); i++)
        learn(meaningful_kinds[i].name, meaningful_kinds[i].meaning | IS_KNOWN);
}

/* ---- Attributes that are strings ---- */

static uint32_t describe_feature(bool is_on, const char *name) {
    if (is_one_of(name, baseline_features))
        return is_on ? IS_KNOWN : 0;
    if (same_text(name, "fma"))
        return IS_KNOWN | (is_on ? HAS_FMA : 0);
    if (is_one_of(name, features_implying_fma))
        return IS_KNOWN | (is_on ? MAY_HAVE_FMA : 0);
    return is_one_of(name, optional_features) || (!is_on && same_text(name, "egpr")) ? IS_KNOWN : 0;
}

/* `list` is such as "+sse2,-avx". */
static uint32_t describe_features(const char *list, size_t length) {
    uint32_t all = IS_KNOWN, any = 0;
    bool may_lose_fma = false;
    for (const char *end = list + length, *comma; list < end; list = comma + 1) {
        char room[NAME_LIMIT];
        comma = memchr(list, ',', (size_t)(end - list));
        comma = comma ? comma : end;
        const char *word = copy_word(list, (size_t)(comma - list), room);
        uint32_t meaning = *word == '+' || *word == '-' ? describe_feature(*word == '+', word + 1) : 0;
        may_lose_fma |= is_one_of(word, "-fma -avx -sse3 -ssse3 -sse4.1 -sse4.2");
        all &= meaning;
        any |= meaning;
    }
    if (any & HAS_FMA && may_lose_fma)
        any = MAY_HAVE_FMA;
    return all | (any & ~IS_KNOWN);
}

uint32_t describe_cpu(const char *name) {
    static uint32_t of_host;
    if (!same_text(name, "native"))
        return is_one_of(name, "generic x86-64 x86-64-v2") ? 0 : MAY_HAVE_FMA;
    if (!of_host) {
        char *features = LLVMGetHostCPUFeatures();
        of_host = IS_KNOWN | (features ? describe_features(features, strlen(features)) : MAY_HAVE_FMA);
        LLVMDisposeMessage(features);
    }
    return of_host & ~IS_KNOWN;
}

static uint32_t describe_string(LLVMAttributeRef attribute) {
    char name_room[NAME_LIMIT], value_room[NAME_LIMIT];
    unsigned length;
    const char *name = LLVMGetStringAttributeKind(attribute, &length);
    name = copy_word(name, length, name_room);
    const char *value = LLVMGetStringAttributeValue(attribute, &length);
    if (same_text(name, "target-features"))
        return describe_features(value, length) | NAMES_FEATURES | IS_PRIVATE;
    value = copy_word(value, length, value_room);
    if (same_text(name, "target-cpu"))
        return IS_KNOWN | NAMES_CPU | (same_text(value, "native") ? MAY_HAVE_FMA : describe_cpu(value));
    if (same_text(name, "probe-stack"))
        return same_text(value, "inline-asm") ? IS_KNOWN | ASKS_STACK_PROBES : 0;
    if (same_text(name, "disable-tail-calls"))
        return IS_KNOWN | (same_text(value, "true") ? ASKS_NO_TAIL_CALLS : 0);
    /* A front end may write a numbered attribute as a string, which LLVM ignores. PostgreSQL does so with "readonly".
     */
    if (is_one_of(name, harmless_strings) || is_one_of(name, harmless_kinds))
        return IS_KNOWN;
    return is_one_of(name, private_strings) ? IS_PRIVATE : 0;
}

static uint32_t meaning_of(struct attribute_table *table, LLVMAttributeRef attribute) {
    if (!LLVMIsStringAttribute(attribute)) {
        unsigned kind = LLVMGetEnumAttributeKind(attribute);
        return kind < KIND_LIMIT ? meanings_by_kind[kind] : 0;
    }
    uintptr_t meaning = (uintptr_t)pointer_map_find(&table->meanings, attribute);
    if (!meaning && (meaning = describe_string(attribute)))
        pointer_map_add(table->arena, &table->meanings, attribute, (void *)meaning);
    return (uint32_t)meaning;
}

/* Declines an attribute that has none of the bits in `accepted`. */
static uint32_t read_all(struct attribute_table *table, LLVMValueRef owner, LLVMAttributeIndex index,
                         uint32_t accepted) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, learn_kinds);
    bool is_function = LLVMIsAFunction(owner);
    LLVMAttributeRef attributes[ATTRIBUTE_LIMIT];
    unsigned count = (is_function ? LLVMGetAttributeCountAtIndex : LLVMGetCallSiteAttributeCount)(owner, index);
    if (count > ATTRIBUTE_LIMIT)
        decline(table->arena, "very many attributes");
    if (count)
        (is_function ? LLVMGetAttributesAtIndex : LLVMGetCallSiteAttributes)(owner, index, attributes);
    uint32_t all = 0;
    for (unsigned i = 0; i < count; i++) {
        uint32_t meaning = meaning_of(table, attributes[i]);
        if (!(meaning & accepted))
            decline(table->arena, "an unknown attribute or target feature");
        all |= meaning;
    }
    return all & ~(IS_KNOWN | IS_PRIVATE);
}

uint32_t read_attributes(struct attribute_table *table, LLVMValueRef owner, LLVMAttributeIndex index) {
    return read_all(table, owner, index, IS_KNOWN);
}

uint32_t read_callee_attributes(struct attribute_table *table, LLVMValueRef callee) {
    return read_all(table, callee, LLVMAttributeFunctionIndex, IS_KNOWN | IS_PRIVATE);
}

LLVMAttributeRef find_attribute(LLVMValueRef owner, LLVMAttributeIndex index, const char *name) {
    unsigned kind = LLVMGetEnumAttributeKindForName(name, strlen(name));
    return (LLVMIsAFunction(owner) ? LLVMGetEnumAttributeAtIndex : LLVMGetCallSiteEnumAttribute)(owner, index, kind);
}

void check_module(const struct arena *arena, LLVMModuleRef module) {
    const char *layout = LLVMGetDataLayoutStr(module);
    if (*layout && !same_text(layout, X86_64_DATA_LAYOUT))
        decline(arena, "an unknown data layout");
    size_t count, length;
    LLVMModuleFlagEntry *flags = LLVMCopyModuleFlagsMetadata(module, &count);
    bool are_known = true;
    for (unsigned i = 0; i < count; i++) {
        char room[NAME_LIMIT];
        const char *name = LLVMModuleFlagEntriesGetKey(flags, i, &length);
        are_known &= is_one_of(copy_word(name, length, room), harmless_module_flags);
    }
    LLVMDisposeModuleFlagsMetadata(flags);
    if (!are_known)
        decline(arena, "an unknown module flag");
}

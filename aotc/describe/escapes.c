/*
 * Finds the constants to which the program may keep a pointer. A patch gives new code a new copy of a changed constant,
 * and a pointer into the old copy would then have the wrong index, compare unequal and read stale values.
 *
 * The search follows each address through arithmetic, local variables and the module's own functions. Whatever it does
 * not know counts as an escape, which only makes a patch cautious. The same search tells whether a variable may be
 * written.
 */
#include "aotc/compilation.h"
#include "aotc/ir/ir.h"
#include "base/strings.h"

/* The search gives up after this many values, so that its cost grows only with the number of constants. */
enum { VALUE_LIMIT = 512 };

/* These functions only read their pointer arguments. No attribute says so for variadic arguments, nor at -O0. */
static const char readers[] =
    "printf fprintf dprintf sprintf snprintf asprintf syslog __printf_chk __fprintf_chk __sprintf_chk __snprintf_chk "
    "puts fputs fwrite write send strlen strnlen strcmp strncmp strcasecmp strncasecmp memcmp bcmp strcpy strncpy "
    "strcat strdup atoi "
    "_ZSt16__ostream_insertIcSt11char_traitsIcEERSt13basic_ostreamIT_T0_ES6_PKS3_l "
    "_ZStlsISt11char_traitsIcEERSt13basic_ostreamIcT_ES5_PKc";

/* Of those, these write to their first argument. */
static const char writers[] = "sprintf snprintf asprintf __sprintf_chk __snprintf_chk strcpy strncpy strcat";

struct search {
    LLVMValueRef constant;
    bool seeks_writes; /* which then count as escapes too */
    size_t count;
    LLVMValueRef pointers[VALUE_LIMIT]; /* values that may point into the constant */
};

/* These return false for an escape. */

static bool follow(struct search *search, LLVMValueRef pointer) {
    for (size_t i = 0; i < search->count; i++)
        if (search->pointers[i] == pointer)
            return true;
    if (search->count == VALUE_LIMIT)
        return false;
    search->pointers[search->count++] = pointer;
    return true;
}

static LLVMValueRef function_of(LLVMValueRef instruction) {
    return LLVMGetBasicBlockParent(LLVMGetInstructionParent(instruction));
}

/* A function that refers to the constant is replaced along with it. A caller that is still running would then pass the
 * old copy to a function that uses the new one. */
static bool refers_to(LLVMValueRef function, LLVMValueRef constant) {
    size_t count = 0;
    FOR_EACH_USE (use, constant) {
        LLVMValueRef user = LLVMGetUser(use);
        if (++count == VALUE_LIMIT ||
            (LLVMIsAInstruction(user) ? function_of(user) == function
                                      : LLVMIsAConstantExpr(user) && refers_to(function, user)))
            return true;
    }
    return false;
}

static bool is_intrinsic_call(LLVMValueRef value) {
    return is_call(value) && direct_callee(value) && LLVMGetIntrinsicID(direct_callee(value));
}

static bool follow_local_variable(struct search *search, LLVMValueRef variable) {
    if (!LLVMIsAAllocaInst(variable))
        return false;
    FOR_EACH_USE (use, variable) {
        LLVMValueRef user = LLVMGetUser(use);
        bool is_written = LLVMIsAStoreInst(user) && LLVMGetOperand(user, 0) != variable;
        bool is_marker = is_intrinsic_call(user) && starts_with(name_of(direct_callee(user)), "llvm.lifetime.");
        if (!is_written && !is_marker && !(LLVMIsALoadInst(user) && follow(search, user)))
            return false;
    }
    return true;
}

static bool follow_result(struct search *search, LLVMValueRef function) {
    if (!search->seeks_writes && refers_to(function, search->constant))
        return false;
    /* The pointer came as an argument, and so from a call in this module. */
    FOR_EACH_USE (use, function)
        if (is_callee_use(use) && !follow(search, LLVMGetUser(use)))
            return false;
    return true;
}

static bool promises_not_to_keep(LLVMValueRef callee, unsigned index) {
    unsigned plain = attribute_kind("nocapture"), detailed = attribute_kind("captures"); /* from LLVM 21 */
    LLVMAttributeRef promise = LLVMGetEnumAttributeAtIndex(callee, index + 1, plain ? plain : detailed);
    return promise && !LLVMGetEnumAttributeValue(promise);
}

static bool only_reads(LLVMValueRef callee, unsigned index) {
    const char *name = name_of(callee);
    return index ? is_one_of(name, readers) || is_one_of(name, "llvm.memcpy.* llvm.memmove.*")
                 : is_one_of(name, readers) && !is_one_of(name, writers);
}

static bool follow_argument(struct search *search, LLVMValueRef call, LLVMValueRef callee, unsigned index) {
    if (LLVMIsDeclaration(callee) && search->seeks_writes)
        return only_reads(callee, index) ||
               (starts_with(name_of(callee), "llvm.threadlocal.address") && follow(search, call));
    if (LLVMIsDeclaration(callee))
        return is_one_of(name_of(callee), readers) ||
               (index < LLVMCountParams(callee) && promises_not_to_keep(callee, index)) ||
               (LLVMGetIntrinsicID(callee) && follow(search, call));
    bool is_the_one_that_runs = LLVMGetLinkage(callee) != LLVMWeakAnyLinkage && !is_replaceable(callee);
    return is_the_one_that_runs && index < LLVMCountParams(callee) &&
           (search->seeks_writes || !refers_to(callee, search->constant)) &&
           follow(search, LLVMGetParam(callee, index));
}

static bool follow_call(struct search *search, LLVMValueRef call, LLVMValueRef pointer) {
    LLVMValueRef callee = direct_callee(call);
    for (unsigned i = 0; callee && i < LLVMGetNumArgOperands(call); i++)
        if (LLVMGetOperand(call, i) == pointer && !follow_argument(search, call, callee, i))
            return false;
    return callee;
}

static bool follow_user(struct search *search, LLVMValueRef user, LLVMValueRef pointer) {
    if (!LLVMIsAInstruction(user) && !LLVMIsAConstantExpr(user))
        return false;
    switch (LLVMIsAInstruction(user) ? LLVMGetInstructionOpcode(user) : LLVMGetConstOpcode(user)) {
    case LLVMLoad:
    case LLVMICmp:
        return true;
    case LLVMSub: /* The distance from the pointer is an index. */
        return LLVMGetOperand(user, 1) == pointer || LLVMIsAPtrToIntInst(LLVMGetOperand(user, 1)) ||
               LLVMIsAConstantExpr(LLVMGetOperand(user, 1)) || follow(search, user);
    case LLVMGetElementPtr:
    case LLVMPtrToInt:
    case LLVMPHI:
    case LLVMSelect:
    case LLVMFreeze:
        return follow(search, user);
    case LLVMStore:
        if (search->seeks_writes && LLVMGetOperand(user, 1) == pointer)
            return false;
        return LLVMGetOperand(user, 0) != pointer || follow_local_variable(search, LLVMGetOperand(user, 1));
    case LLVMRet:
        return follow_result(search, function_of(user));
    case LLVMCall:
    case LLVMInvoke:
        return follow_call(search, user, pointer);
    default:
        return false;
    }
}

/* What a C++ global's constructor writes becomes its initial value, or else a patch that adds it is refused. */
static bool is_initialisation(LLVMValueRef user) {
    return LLVMIsAInstruction(user) && starts_with(name_of(function_of(user)), "__cxx_global_var_init");
}

static bool escapes(LLVMValueRef constant, bool seeks_writes) {
    struct search search;
    search.constant = search.pointers[0] = constant;
    search.seeks_writes = seeks_writes;
    search.count = 1;
    for (size_t i = 0; i < search.count; i++)
        FOR_EACH_USE (use, search.pointers[i])
            if (!(seeks_writes && is_initialisation(LLVMGetUser(use))) &&
                !follow_user(&search, LLVMGetUser(use), search.pointers[i]))
                return true;
    return false;
}

bool may_be_written(LLVMValueRef variable) {
    return escapes(variable, true);
}

void record_escape(struct compilation *job, LLVMValueRef global) {
    const char *symbol = name_of(global);
    size_t length = LLVMIsAFunction(global) ? strlen(symbol) : unit_family_length(symbol, is_local(global));
    struct fingerprint fingerprint = {.kind = FINGERPRINT_ESCAPE, .is_local = is_local(global)};
    fingerprint.pair.key = fingerprint_symbol_key(FINGERPRINT_ESCAPE, symbol, length, 0);
    fingerprint_write(&job->fingerprints, &fingerprint);
}

static void record_import(struct compilation *job, const char *symbol) {
    struct fingerprint fingerprint = {.kind = FINGERPRINT_IMPORT, .is_local = true};
    fingerprint.pair.key = fingerprint_symbol_key(FINGERPRINT_IMPORT, symbol, strlen(symbol), 0);
    fingerprint_write(&job->fingerprints, &fingerprint);
}

/* clang does not always mark the declaration of another file's constant as one. Virtual tables and their kin always
 * escape, and need no record. */
void record_escaping_constants(struct compilation *job) {
    FOR_EACH_VARIABLE (variable, job->module) {
        if (!(LLVMIsDeclaration(variable) || LLVMIsGlobalConstant(variable)) || is_anonymous_constant(variable) ||
            is_class_data(name_of(variable)))
            continue;
        if (escapes(variable, false))
            record_escape(job, variable);
        else if (LLVMIsDeclaration(variable) && LLVMGetFirstUse(variable))
            record_import(job, name_of(variable));
    }
}

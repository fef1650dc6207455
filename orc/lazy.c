/* Lazy re-exports. Each is a declared method of Thaw's, whose first call looks its target up and is replaced by it. */
#include "orc/lookup.h"
#include "orc/responsibility.h"
#include "orc/unit.h"

struct call_through {
    uint64_t error_handler;
};

struct reexport {
    struct name *name; /* the unit's promise holds it */
    struct name *target;
    struct dylib *source;
    uint64_t error_handler;
};

/* Their array ends in a NULL target. */
static void free_reexports(void *user) {
    for (struct reexport *reexport = user; reexport->target; reexport++)
        name_release(reexport->target);
    free(user);
}

static void *find_target(void *user, void *method) {
    const struct reexport *reexport = user;
    struct symbol *target = NULL;
    LLVMErrorRef error = look_up(reexport->source, reexport->target->text, &target);
    void *next = (void *)(error ? reexport->error_handler : target->address);
    if (!error && thaw_replace(method, next, NULL))
        error = make_thaw_error(reexport->source->session->llvm);
    size_t mark = enter();
    symbol_release(target);
    if (error)
        session_report(reexport->source->session, error);
    leave(mark);
    return next;
}

static int declare(struct reexport *reexport, struct responsibility *responsibility, struct code *code) {
    void *method;
    int status = thaw_declare(code->module, reexport->name->text, find_target, reexport, &method);
    lock();
    struct symbol *symbol = responsibility_find(responsibility, reexport->name);
    if (symbol && !status)
        symbol_set_code(symbol, code, method);
    unlock();
    return status;
}

static void materialise_reexports(void *user, struct responsibility *responsibility) {
    const struct host_llvm *llvm = responsibility->session->llvm;
    thaw_load_options options = {.size = sizeof options, .name = "reexports", .freed = free_reexports, .user = user};
    thaw_module *module;
    if (thaw_load_bytes("", 0, &options, &module)) {
        free_reexports(user);
        responsibility_fail(responsibility, make_thaw_error(llvm));
        return;
    }
    struct code *code = code_create(module);
    int status = 0;
    for (struct reexport *reexport = user; !status && reexport->target; reexport++)
        status = declare(reexport, responsibility, code);
    lock();
    if (status)
        responsibility_fail(responsibility, make_thaw_error(llvm));
    else
        responsibility_end(responsibility, READY);
    code_release(code);
    unlock();
}

struct unit *LLVMOrcLazyReexports(struct call_through *manager, LLVMOrcIndirectStubsManagerRef stubs,
                                  struct dylib *source, LLVMOrcCSymbolAliasMapPairs aliases, size_t count) {
    (void)stubs;
    struct reexport *reexports = allocated(calloc(count + 1, sizeof *reexports));
    struct unit *unit =
        NEW(struct unit, .materialise = materialise_reexports, .destroy = free_reexports, .user = reexports);
    for (size_t i = 0; i < count; i++) {
        reexports[i] = (struct reexport){aliases[i].Name, aliases[i].Entry.Name, source, manager->error_handler};
        unit_promise(unit, aliases[i].Name, aliases[i].Entry.Flags.GenericFlags);
    }
    return unit;
}

LLVMErrorRef LLVMOrcCreateLocalLazyCallThroughManager(const char *triple, struct session *session,
                                                      LLVMOrcJITTargetAddress error_handler,
                                                      struct call_through **out) {
    (void)triple, (void)session;
    *out = NEW(struct call_through, error_handler);
    return NULL;
}

void LLVMOrcDisposeLazyCallThroughManager(struct call_through *manager) {
    free(manager);
}

/* Every method of Thaw's has a stub, so this manager has nothing to keep. */
LLVMOrcIndirectStubsManagerRef LLVMOrcCreateLocalIndirectStubsManager(const char *triple) {
    (void)triple;
    return allocated(malloc(1));
}

void LLVMOrcDisposeIndirectStubsManager(LLVMOrcIndirectStubsManagerRef stubs) {
    free(stubs);
}

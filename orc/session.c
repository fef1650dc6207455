/* Sessions, their dylibs, and the trackers through which symbols are removed. */
#include "orc/session.h"

#include "base/strings.h"
#include "orc/lookup.h"
#include "orc/responsibility.h"
#include "orc/unit.h"

/* ---- Errors that have no caller to go to ---- */

struct report {
    struct task task;
    struct session session; /* a copy, since the session may be closed first */
    LLVMErrorRef error;
};

static void deliver(struct task *task) {
    struct report report = *(struct report *)task;
    free(task);
    if (report.session.report) {
        report.session.report(report.session.report_user, report.error);
        return;
    }
    char *message = report.session.llvm->GetErrorMessage(report.error);
    fprintf(stderr, "JIT session error: %s\n", message);
    report.session.llvm->DisposeErrorMessage(message);
}

void session_report(struct session *session, LLVMErrorRef error) {
    defer(&NEW(struct report, .session = *session, .error = error)->task, deliver);
}

void LLVMOrcExecutionSessionSetErrorReporter(struct session *session, LLVMOrcErrorReporterFunction report, void *user) {
    lock();
    session->report = report;
    session->report_user = user;
    unlock();
}

/* ---- Trackers ---- */

static struct tracker *create_tracker(struct dylib *dylib) {
    struct tracker *tracker = NEW(struct tracker, .llvm = dylib->session->llvm, .dylib = dylib, .references = 1);
    LIST_INSERT_HEAD(&dylib->trackers, tracker, in_dylib);
    return tracker;
}

struct tracker *dylib_default_tracker(struct dylib *dylib) {
    if (!dylib->default_tracker)
        dylib->default_tracker = create_tracker(dylib);
    return dylib->default_tracker;
}

LLVMErrorRef tracker_check(const struct host_llvm *llvm, const struct tracker *tracker) {
    return tracker && tracker->dylib ? NULL : make_error(llvm, "The resource tracker was removed, and became defunct");
}

/* Empties a tracker into its heir, or removes its symbols if that is NULL. This may free a default tracker. */
static void retire(struct tracker *tracker, struct tracker *heir) {
    struct dylib *dylib = tracker->dylib;
    for (struct responsibility *responsibility; (responsibility = LIST_FIRST(&tracker->responsibilities));)
        responsibility_move(responsibility, heir);
    for (struct symbol *symbol; (symbol = LIST_FIRST(&tracker->symbols));) {
        symbol_move(symbol, heir);
        if (heir)
            continue;
        hash_table_remove(&dylib->symbols, &symbol->by_name.link);
        unit_drop_symbol(symbol);
        symbol_settle(symbol, FAILED);
        symbol_release(symbol);
    }
    LIST_REMOVE(tracker, in_dylib);
    tracker->dylib = NULL;
    if (tracker == dylib->default_tracker) {
        dylib->default_tracker = NULL;
        if (!--tracker->references)
            free(tracker);
    }
}

struct tracker *LLVMOrcJITDylibCreateResourceTracker(struct dylib *dylib) {
    lock();
    struct tracker *tracker = create_tracker(dylib);
    unlock();
    return tracker;
}

struct tracker *LLVMOrcJITDylibGetDefaultResourceTracker(struct dylib *dylib) {
    lock();
    struct tracker *tracker = dylib_default_tracker(dylib);
    tracker->references++;
    unlock();
    return tracker;
}

void LLVMOrcReleaseResourceTracker(struct tracker *tracker) {
    lock();
    if (!--tracker->references) {
        if (tracker->dylib)
            retire(tracker, dylib_default_tracker(tracker->dylib));
        free(tracker);
    }
    unlock();
}

void LLVMOrcResourceTrackerTransferTo(struct tracker *source, struct tracker *destination) {
    size_t mark = enter();
    if (source->dylib && source->dylib != destination->dylib)
        session_report(source->dylib->session,
                       make_error(source->llvm, "%s: the destination is defunct, or of another dylib", __func__));
    else if (source->dylib && source != destination)
        retire(source, destination);
    leave(mark);
}

LLVMErrorRef LLVMOrcResourceTrackerRemove(struct tracker *tracker) {
    size_t mark = enter();
    if (tracker->dylib)
        retire(tracker, NULL);
    leave(mark);
    return NULL;
}

/* ---- Dylibs ---- */

struct dylib *dylib_create(struct session *session, const char *name) {
    struct dylib *dylib =
        NEW(struct dylib, .session = session, .name = copy_text(name), .symbols.hash = hash_address_link);
    return APPEND(&session->dylibs, struct dylib *, dylib);
}

struct symbol *dylib_find(struct dylib *dylib, const struct name *name) {
    return hash_table_find_address(&dylib->symbols, name);
}

struct dylib *LLVMOrcExecutionSessionCreateBareJITDylib(struct session *session, const char *name) {
    lock();
    struct dylib *dylib = dylib_create(session, name);
    unlock();
    return dylib;
}

LLVMErrorRef LLVMOrcExecutionSessionCreateJITDylib(struct session *session, struct dylib **out, const char *name) {
    *out = LLVMOrcExecutionSessionCreateBareJITDylib(session, name);
    return NULL;
}

struct dylib *LLVMOrcExecutionSessionGetJITDylibByName(struct session *session, const char *name) {
    struct dylib *found = NULL;
    lock();
    FOR_EACH (struct dylib *, dylib, &session->dylibs)
        if (!found && same_text((*dylib)->name, name))
            found = *dylib;
    unlock();
    return found;
}

LLVMErrorRef LLVMOrcJITDylibClear(struct dylib *dylib) {
    size_t mark = enter();
    for (struct tracker *tracker = LIST_FIRST(&dylib->trackers), *next; tracker; tracker = next) {
        next = LIST_NEXT(tracker, in_dylib);
        retire(tracker, NULL);
    }
    leave(mark);
    return NULL;
}

void session_close(struct session *session) {
    FOR_EACH (struct dylib *, dylib, &session->dylibs)
        LLVMOrcJITDylibClear(*dylib);
    run_tasks(0); /* any that a longjmp has left behind */
    FOR_EACH (struct dylib *, each, &session->dylibs) {
        struct dylib *dylib = *each;
        FOR_EACH (struct generator *, generator, &dylib->generators)
            LLVMOrcDisposeDefinitionGenerator(*generator);
        buffer_free(&dylib->generators);
        hash_table_free(&dylib->symbols);
        free(dylib->name);
        free(dylib);
    }
    buffer_free(&session->dylibs);
    names_sweep();
}

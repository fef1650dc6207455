#include "orc/lookup.h"

#include "orc/responsibility.h"

void wanted_free(struct buffer *wanted) {
    FOR_EACH (struct wanted, each, wanted) {
        name_release(each->name);
        symbol_release(each->symbol);
    }
    buffer_free(wanted);
}

void query_free(struct query *query) {
    wanted_free(&query->wanted);
    buffer_free(&query->order);
    free(query);
}

/* ---- Waiting for the symbols that were found ---- */

static bool is_missing(const struct wanted *wanted) {
    return !wanted->symbol && !wanted->is_optional;
}

static bool has_failed(const struct wanted *wanted) {
    return wanted->symbol && wanted->symbol->state == FAILED;
}

/* Fails the query if `applies` to any of its names. */
static void fail_where(struct query *query, bool (*applies)(const struct wanted *), const char *heading) {
    struct buffer names = {0};
    FOR_EACH (struct wanted, wanted, &query->wanted)
        if (!query->error && applies(wanted))
            name_list(&names, wanted->name);
    if (names.size || names.failed)
        query->error = make_error(query->session->llvm, "%s: [ %s ]", heading, text_of(&names));
    buffer_free(&names);
}

void query_count_down(struct query *query) {
    if (--query->awaited_count)
        return;
    fail_where(query, has_failed, "Failed to materialize symbols");
    query->finish(query);
}

static void request_symbols(struct query *query) {
    fail_where(query, is_missing, "Symbols not found");
    query->awaited_count = 1; /* until the loop ends */
    FOR_EACH (struct wanted, wanted, &query->wanted) {
        struct symbol *symbol = wanted->symbol;
        if (query->error || !symbol)
            continue;
        symbol->is_requested = true;
        if (symbol->state == DEFINED)
            materialise(symbol);
        if (symbol->state < READY && !query->only_finds) {
            APPEND(&symbol->queries, struct query *, query);
            query->awaited_count++;
        }
    }
    query_count_down(query);
}

/* ---- Searching ---- */

static const LLVMOrcCJITDylibSearchOrderElement *place_of(const struct query *query) {
    return &BUFFER_ITEMS(&query->order, LLVMOrcCJITDylibSearchOrderElement)[query->dylib_index];
}

/* Takes the symbols that the current dylib has, and lists the names that its generators could add. */
static struct buffer match(struct query *query) {
    const LLVMOrcCJITDylibSearchOrderElement *place = place_of(query);
    struct buffer absent = {0};
    FOR_EACH (struct wanted, wanted, &query->wanted) {
        if (wanted->symbol)
            continue;
        struct symbol *symbol = dylib_find(place->JD, wanted->name);
        LLVMOrcSymbolLookupFlags flags = wanted->is_optional ? LLVMOrcSymbolLookupFlagsWeaklyReferencedSymbol
                                                             : LLVMOrcSymbolLookupFlagsRequiredSymbol;
        if (!symbol)
            APPEND(&absent, LLVMOrcCLookupSetElement, (LLVMOrcCLookupSetElement){wanted->name, flags});
        else if (place->JDLookupFlags == LLVMOrcJITDylibLookupFlagsMatchAllSymbols ||
                 symbol->flags.GenericFlags & LLVMJITSymbolGenericFlagsExported)
            wanted->symbol = symbol_retain(symbol);
    }
    return absent;
}

static void resume(struct query *query, LLVMErrorRef error) {
    struct generator *generator = query->generator;
    if (generator->query == query) {
        generator->query = NULL;
        FOR_EACH (struct query *, queued, &generator->queued)
            query_start(*queued);
        buffer_free(&generator->queued);
    }
    query->error = error;
    query_start(query);
}

/* Drops the lock meanwhile. A thread that has left the generator by longjmp may enter it again. */
static void ask(struct query *query, struct generator *generator, struct buffer *absent) {
    if (generator->query && !pthread_equal(generator->thread, pthread_self())) {
        APPEND(&generator->queued, struct query *, query);
        return;
    }
    generator->query = query;
    generator->thread = pthread_self();
    query->generator = generator;
    query->generator_index++;
    LLVMOrcCJITDylibSearchOrderElement place = *place_of(query);
    size_t count = BUFFER_COUNT(absent, LLVMOrcCLookupSetElement);
    APPEND(absent, LLVMOrcCLookupSetElement, (LLVMOrcCLookupSetElement){0});
    struct query *not_suspended = query;
    unlock();
    LLVMErrorRef error = generator->generate(generator, generator->user, &not_suspended, query->kind, place.JD,
                                             place.JDLookupFlags, (LLVMOrcCLookupSet)absent->bytes, count);
    lock();
    if (pthread_equal(generator->thread, pthread_self()))
        generator->thread = 0;
    if (not_suspended)
        resume(query, error);
    else if (error)
        session_report(place.JD->session, error);
}

/* Goes on to the next generator that has something to do, or else to the end. */
static void search(struct task *task) {
    struct query *query = CONTAINER_OF(task, struct query, task);
    struct buffer absent = {0};
    struct generator *generator = NULL;
    lock();
    while (!generator && !query->error &&
           query->dylib_index < BUFFER_COUNT(&query->order, LLVMOrcCJITDylibSearchOrderElement)) {
        const struct buffer *generators = &place_of(query)->JD->generators;
        buffer_free(&absent);
        absent = match(query);
        if (absent.size && query->generator_index < BUFFER_COUNT(generators, struct generator *)) {
            generator = BUFFER_ITEMS(generators, struct generator *)[query->generator_index];
        } else {
            query->dylib_index++;
            query->generator_index = 0;
        }
    }
    if (generator)
        ask(query, generator, &absent);
    else
        request_symbols(query);
    unlock();
    buffer_free(&absent);
}

void query_start(struct query *query) {
    defer(&query->task, search);
}

void LLVMOrcLookupStateContinueLookup(struct query *query, LLVMErrorRef error) {
    size_t mark = enter();
    resume(query, error);
    leave(mark);
}

/* ---- Lookups that wait ---- */

static void wake_caller(struct query *query) {
    announce(&query->is_finished);
}

LLVMErrorRef look_up(struct dylib *dylib, const char *name, struct symbol **out) {
    struct query *query = NEW(struct query, .session = dylib->session, .finish = wake_caller);
    APPEND(&query->order, LLVMOrcCJITDylibSearchOrderElement,
           (LLVMOrcCJITDylibSearchOrderElement){dylib, LLVMOrcJITDylibLookupFlagsMatchAllSymbols});
    APPEND(&query->wanted, struct wanted, (struct wanted){.name = name_intern(name)});
    size_t mark = enter();
    query_start(query);
    leave(mark);
    await(&query->is_finished);

    mark = enter();
    LLVMErrorRef error = query->error;
    if (!error)
        *out = symbol_retain(BUFFER_ITEMS(&query->wanted, struct wanted)->symbol);
    query_free(query);
    leave(mark);
    return error;
}

/* ---- Lookups that call back ---- */

struct handler {
    LLVMOrcExecutionSessionLookupHandleResultFunction function;
    void *user;
};

static void call_handler(struct task *task) {
    struct query *query = CONTAINER_OF(task, struct query, task);
    struct handler *handler = query->user;
    struct buffer pairs = {0};
    FOR_EACH (struct wanted, wanted, &query->wanted)
        if (!query->error && wanted->symbol && !is_for_side_effects(wanted->symbol->flags))
            APPEND(&pairs, LLVMOrcCSymbolMapPair,
                   (LLVMOrcCSymbolMapPair){wanted->name, {wanted->symbol->address, wanted->symbol->flags}});
    size_t count = BUFFER_COUNT(&pairs, LLVMOrcCSymbolMapPair);
    APPEND(&pairs, LLVMOrcCSymbolMapPair, (LLVMOrcCSymbolMapPair){0});
    handler->function(query->error, BUFFER_ITEMS(&pairs, LLVMOrcCSymbolMapPair), count, handler->user);
    buffer_free(&pairs);
    free(handler);
    lock();
    query_free(query);
    unlock();
}

static void defer_handler(struct query *query) {
    defer(&query->task, call_handler);
}

void LLVMOrcExecutionSessionLookup(struct session *session, LLVMOrcLookupKind kind, LLVMOrcCJITDylibSearchOrder order,
                                   size_t dylib_count, LLVMOrcCLookupSet names, size_t name_count,
                                   LLVMOrcExecutionSessionLookupHandleResultFunction handle, void *user) {
    struct handler *handler = NEW(struct handler, handle, user);
    struct query *query = NEW(struct query, .session = session, .kind = kind, .finish = defer_handler, .user = handler);
    for (size_t i = 0; i < dylib_count; i++)
        APPEND(&query->order, LLVMOrcCJITDylibSearchOrderElement, order[i]);
    for (size_t i = 0; i < name_count; i++) {
        bool is_optional = names[i].LookupFlags == LLVMOrcSymbolLookupFlagsWeaklyReferencedSymbol;
        APPEND(&query->wanted, struct wanted, (struct wanted){.name = names[i].Name, .is_optional = is_optional});
    }
    size_t mark = enter();
    query_start(query);
    leave(mark);
}

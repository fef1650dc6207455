/* The lifetimes of symbols, and of the code that they lead to. */
#include "orc/link.h"
#include "orc/lookup.h"

struct code *code_create(thaw_module *module) {
    return NEW(struct code, .module = module, .references = 1);
}

/* Thaw keeps the module for as long as a thread runs in it or another module imports from it. */
static void unload(struct task *task) {
    struct code *code = CONTAINER_OF(task, struct code, unloading);
    thaw_module *module = code->module;
    free(code);
    thaw_unload(module);
}

void code_release(struct code *code) {
    if (code && !--code->references)
        defer(&code->unloading, unload);
}

void symbol_set_code(struct symbol *symbol, struct code *code, void *address) {
    symbol->address = (uintptr_t)address;
    symbol->code = code;
    code->references++;
}

struct symbol *symbol_create(struct tracker *tracker, struct name *name, LLVMJITSymbolFlags flags) {
    struct symbol *symbol = NEW(struct symbol, .by_name.address = name_retain(name), .references = 1, .flags = flags);
    hash_table_add(&tracker->dylib->symbols, &symbol->by_name.link);
    symbol_move(symbol, tracker);
    return symbol;
}

void symbol_move(struct symbol *symbol, struct tracker *tracker) {
    if (symbol->tracker)
        LIST_REMOVE(symbol, in_tracker);
    if ((symbol->tracker = tracker))
        LIST_INSERT_HEAD(&tracker->symbols, symbol, in_tracker);
}

struct symbol *symbol_retain(struct symbol *symbol) {
    symbol->references++;
    return symbol;
}

void symbol_release(struct symbol *symbol) {
    if (!symbol || --symbol->references)
        return;
    code_release(symbol->code);
    name_release(name_of(symbol));
    free(symbol);
}

void symbol_settle(struct symbol *symbol, enum symbol_state state) {
    if (symbol->state == FAILED)
        return;
    symbol->state = state;
    symbol->responsibility = NULL;
    symbol->emission = NULL;
    link_retry();
    struct buffer queries = symbol->queries;
    symbol->queries = (struct buffer){0};
    FOR_EACH (struct query *, query, &queries)
        query_count_down(*query);
    buffer_free(&queries);
}

void symbols_settle(struct buffer *symbols, enum symbol_state state) {
    FOR_EACH (struct symbol *, symbol, symbols) {
        symbol_settle(*symbol, state);
        symbol_release(*symbol);
    }
    buffer_free(symbols);
}

/*
 * What cc links into every program from its start-up files, libc_nonshared.a and libgcc.a, and that no shared library
 * exports; and the functions that must know of Thaw's modules. libgcc's arithmetic comes from libgcc_s: see library.c.
 */
#include "loader/link/link.h"

#include "loader/runtime/exceptions.h"

#include <string.h>

extern char __cpu_model[], __cpu_features2[];
int __cpu_indicator_init(void);
void __stack_chk_fail(void);

typedef void any_function(void);

static const struct builtin {
    const char *name;
    enum symbol_kind kind;
    any_function *function;
    /* Code refers to these variables as hidden, so each piece needs a copy in its reach. */
    const void *original;
    size_t size;
} builtins[] = {
    {"__tls_get_addr", SYMBOL_IMPORTED, (any_function *)tls_address, NULL, 0},
    {"__cpu_indicator_init", SYMBOL_IMPORTED, (any_function *)__cpu_indicator_init, NULL, 0},
    {"__stack_chk_fail_local", SYMBOL_IMPORTED, __stack_chk_fail, NULL, 0},
    {"pthread_key_delete", SYMBOL_IMPORTED, (any_function *)piece_key_delete, NULL, 0},
    {"tss_delete", SYMBOL_IMPORTED, (any_function *)piece_key_delete, NULL, 0},
    {"atexit", SYMBOL_BOUND, (any_function *)piece_atexit, NULL, 0},
    {"__cxa_atexit", SYMBOL_BOUND, (any_function *)piece_cxa_atexit, NULL, 0},
    {"at_quick_exit", SYMBOL_BOUND, (any_function *)piece_at_quick_exit, NULL, 0},
    {"__cxa_at_quick_exit", SYMBOL_BOUND, (any_function *)piece_at_quick_exit, NULL, 0},
    {"__cxa_finalize", SYMBOL_BOUND, (any_function *)piece_cxa_finalize, NULL, 0},
    {"on_exit", SYMBOL_BOUND, (any_function *)piece_on_exit, NULL, 0},
    {"pthread_atfork", SYMBOL_BOUND, (any_function *)piece_atfork, NULL, 0},
    {"__pthread_atfork", SYMBOL_BOUND, (any_function *)piece_atfork, NULL, 0},
    {"__register_atfork", SYMBOL_BOUND, (any_function *)piece_atfork, NULL, 0},
    {"__cxa_thread_atexit", SYMBOL_BOUND, (any_function *)piece_thread_atexit, NULL, 0},
    {"__cxa_thread_atexit_impl", SYMBOL_BOUND, (any_function *)piece_thread_atexit, NULL, 0},
    {"pthread_key_create", SYMBOL_BOUND, (any_function *)piece_key_create, NULL, 0},
    {"tss_create", SYMBOL_BOUND, (any_function *)piece_tss_create, NULL, 0},
    {"__cpu_model", SYMBOL_SUPPLIED, NULL, __cpu_model, 16},
    {"__cpu_features2", SYMBOL_SUPPLIED, NULL, __cpu_features2, 12},
    {"__dso_handle", SYMBOL_DSO_HANDLE, NULL, NULL, 0},
    {"_GLOBAL_OFFSET_TABLE_", SYMBOL_GOT, NULL, NULL, 0},
};

/* These only stand in front of a function that something else must define. */
static const struct wrapper {
    const char *name;
    any_function *function;
} wrappers[WRAPPED_COUNT] = {
    [WRAPPED_THROW] = {"__cxa_throw", (any_function *)piece_throw},
    [WRAPPED_INIT_EXCEPTION] = {"__cxa_init_primary_exception", (any_function *)piece_init_primary_exception},
    [WRAPPED_FREE_EXCEPTION] = {"__cxa_free_exception", (any_function *)piece_free_exception},
    [WRAPPED_RAISE] = {"_Unwind_RaiseException", (any_function *)piece_raise_exception},
};

static bool is_version_of(const char *name, const char *bare) {
    while (*bare && *name == *bare)
        name++, bare++;
    return !*bare && (!*name || *name == '@');
}

static const struct builtin *find_builtin(const char *name) {
    for (size_t i = 0; i < COUNT_OF(builtins); i++)
        if (is_version_of(name, builtins[i].name))
            return &builtins[i];
    return NULL;
}

bool is_builtin(const char *name) {
    return find_builtin(name);
}

void wrap_import(struct link *link, struct symbol *symbol) {
    size_t i = 0;
    while (i < WRAPPED_COUNT && !is_version_of(symbol->source->name, wrappers[i].name))
        i++;
    if (i == WRAPPED_COUNT || symbol->kind != SYMBOL_IMPORTED || !symbol->address)
        return;
    link->needs_dso_handle = true; /* so that a lack of memory for the extras fails the load */
    if (!piece_extras(link->piece))
        return;
    link->piece->extras->wrapped[i] = (void *)symbol->address;
    symbol->kind = SYMBOL_BOUND;
    symbol->address = symbol->target = (uintptr_t)wrappers[i].function;
    symbol->call_cell = 0;
    symbol->is_in_reach = false;
}

bool resolve_builtin(struct link *link, struct symbol *symbol) {
    const struct builtin *builtin = find_builtin(symbol->source->name);
    if (!builtin)
        return false;
    symbol->kind = builtin->kind;
    symbol->address = symbol->target = (uintptr_t)builtin->function;
    link->needs_dso_handle |= builtin->kind == SYMBOL_BOUND || builtin->kind == SYMBOL_DSO_HANDLE;
    return true;
}

void copy_supplied_variable(const struct symbol *symbol) {
    const struct builtin *builtin = find_builtin(symbol->source->name);
    __cpu_indicator_init();
    memcpy((void *)symbol->address, builtin->original, builtin->size);
}

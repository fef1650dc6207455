/*
 * Finds what the objects leave undefined, in this order: the module's earlier pieces, Thaw's builtins, the host's
 * `resolve`, what the host has defined, global modules, the names that a linker defines, and native code.
 */
#include "loader/link/link.h"

#include "base/error.h"
#include "base/strings.h"
#include "loader/input/library.h"
#include "loader/method/history.h"
#include "loader/module/host_names.h"
#include "loader/module/lifetime.h"
#include "loader/module/linked_module.h"
#include "loader/module/names.h"
#include "loader/program/identity.h"
#include "loader/program/own_file.h"

#include <dlfcn.h>
#include <string.h>

enum { NAMES_IN_MESSAGE = 8 };

/* Under the lock. The hold becomes an edge when the piece is attached. */
static void hold_imported(struct link *link, struct thaw_module *module) {
    size_t count = BUFFER_COUNT(&link->imported, struct thaw_module *);
    if (count && BUFFER_ITEMS(&link->imported, struct thaw_module *)[count - 1] == module)
        return;
    buffer_append(&link->imported, &module, sizeof(struct thaw_module *));
    if (!link->imported.failed)
        module_hold(module);
}

/* Under the lock. A method of this space is called through its own entry, or directly if it is sealed. */
static void import_address(struct link *link, struct symbol *symbol, uintptr_t address) {
    symbol->kind = SYMBOL_IMPORTED;
    symbol->address = symbol->target = address;
    const struct piece *piece = piece_at((void *)address);
    if (piece)
        hold_imported(link, piece->module);
    struct method *method = pager_method_of((void *)address);
    if (!method)
        return;
    struct method_info info = method_info_of(method);
    struct table_info table = table_info_of(info.table);
    if (table.space != link->space)
        return;
    symbol->is_in_reach = true;
    uintptr_t sealed = sealed_code(method, link->space);
    if (sealed)
        symbol->target = sealed;
    else
        symbol->call_cell = (uintptr_t)&table.entries[info.index].target;
}

/* Under the lock. */
static void bind_to_export(struct link *link, struct symbol *symbol, const struct export *export) {
    hold_imported(link, export->piece->module);
    if (!export->is_thread_local) {
        import_address(link, symbol, export->address);
        return;
    }
    symbol->kind = SYMBOL_IMPORTED;
    symbol->tls_module = (uintptr_t)export->piece->extras->tls;
    symbol->address = export->address;
    symbol->target = (uintptr_t)export;
    symbol->is_forwarded = true;
}

/* A NULL module is the global scope. */
static bool import_export(struct link *link, struct symbol *symbol, const struct thaw_module *module) {
    loader_lock();
    const struct export *export = names_find(module, symbol->source->name);
    if (export)
        bind_to_export(link, symbol, export);
    loader_unlock();
    return export;
}

/* Under the lock. For this thread's address of a loaded module's variable, as thaw_symbol() gives it. */
static bool import_loaded_tls(struct link *link, struct symbol *symbol, const void *pointer) {
    uintptr_t offset;
    for (struct thaw_module *module = newest_module(); module; module = module->older) {
        for (const struct piece *piece = module->pieces; piece; piece = piece->older) {
            if (piece->extras && tls_holds(piece->extras->tls, pointer, &offset)) {
                hold_imported(link, module);
                symbol->kind = SYMBOL_IMPORTED;
                symbol->tls_module = (uintptr_t)piece->extras->tls;
                symbol->address = offset;
                return true;
            }
        }
    }
    return false;
}

bool import_pointer(struct link *link, struct symbol *symbol, void *pointer) {
    if (!pointer)
        return false;
    struct tls_index index;
    if (symbol->uses & USE_TLS && tls_locate(pointer, &index, &symbol->is_static_tls)) {
        symbol->kind = SYMBOL_IMPORTED;
        symbol->tls_module = index.module;
        symbol->address = index.offset;
        symbol->target = (uintptr_t)pointer - (uintptr_t)__builtin_thread_pointer();
        return true;
    }
    loader_lock();
    if (!(symbol->uses & USE_TLS && import_loaded_tls(link, symbol, pointer)))
        import_address(link, symbol, (uintptr_t)pointer);
    loader_unlock();
    return true;
}

static bool import_from_own_module(struct link *link, struct symbol *symbol) {
    const struct thaw_module *module = link->piece->module;
    return import_export(link, symbol, module) ||
           (module->linked && import_pointer(link, symbol, linked_symbol(module->linked, symbol->source->name)));
}

static bool import_from_host(struct link *link, struct symbol *symbol) {
    loader_lock();
    void *address = host_name_find(symbol->source->name);
    const struct piece *piece = address ? piece_at(address) : NULL;
    if (piece)
        hold_imported(link, piece->module);
    loader_unlock();
    return import_pointer(link, symbol, address);
}

static bool import_native(struct link *link, struct symbol *symbol) {
    const char *name = symbol->source->name;
    void *address = native_symbol(&link->libraries, name);
    /* Thaw's own function for a program matches every version of its name, but implements only the default one. */
    if (strchr(name, '@') && (is_identity_function((uintptr_t)address) || is_own_realpath((uintptr_t)address)))
        address = quiet_dlsym(RTLD_NEXT, name);
    return import_pointer(link, symbol, address);
}

static bool resolve_undefined(struct link *link, struct symbol *symbol) {
    const thaw_load_options *options = link->options;
    const char *name = symbol->source->name;
    if (resolve_section_bound(link, symbol) || resolve_builtin(link, symbol) || import_from_own_module(link, symbol))
        return true;
    if (options->resolve && import_pointer(link, symbol, options->resolve(options->user, name)))
        return true;
    /* ELF resolves a protected reference only in its own module, so a weak one becomes null. Thaw allows a strong
     * one. */
    bool may_leave = symbol->is_required || !symbol->is_protected;
    if ((may_leave && (import_from_host(link, symbol) || import_export(link, symbol, NULL))) ||
        resolve_landmark(link, symbol) || (may_leave && import_native(link, symbol)))
        return true;
    symbol->kind = SYMBOL_IMPORTED;
    return !symbol->is_required;
}

static bool is_weak_definition(const struct symbol *symbol) {
    return symbol->kind == SYMBOL_COMMON || (symbol->kind == SYMBOL_DEFINED && symbol->source->binding != STB_GLOBAL);
}

/* Another definition cannot override a thread-local variable that code reaches by its offset in the piece's block. */
static bool can_give_way(const struct symbol *symbol) {
    return !(symbol->uses & USE_FIXED && symbol->source->type == STT_TLS);
}

bool is_shareable(const struct link *link, const struct symbol *symbol) {
    return link->piece->module->is_global && is_weak_definition(symbol) && can_give_way(symbol) &&
           !symbol->is_protected;
}

/* Whether it guards a C++ static that has yet to be initialised. */
static bool is_open_guard(const struct export *export) {
    return starts_with(export->name, "_ZGV") && !export->is_thread_local && export->size &&
           !__atomic_load_n((const char *)export->address, __ATOMIC_ACQUIRE);
}

/* Under the lock. */
static int share_definition(struct link *link, struct symbol *symbol, const struct export *first) {
    if (symbol->kind == SYMBOL_COMMON && symbol->source->size > first->size)
        return fail(THAW_ESYMBOL, "%s: common symbol '%s' is larger than it is in %s; load the largest first",
                    symbol->input->object.file, first->name, first->piece->module->name);
    bind_to_export(link, symbol, first);
    if (is_open_guard(first))
        buffer_append(&link->dependants, &first->piece->module, sizeof(struct thaw_module *));
    return link->dependants.failed ? fail_out_of_memory() : 0;
}

/* A weak definition is overridden by one that its module has already, and in a global module by the host's or any
 * global one. C++ also wants one copy in the process of each inline variable, vtable and type_info, which are comdats.
 */
static int resolve_weak(struct link *link, struct symbol *symbol) {
    if (can_give_way(symbol) && import_export(link, symbol, link->piece->module))
        return 0;
    if (is_shareable(link, symbol) && import_from_host(link, symbol))
        return 0;
    loader_lock();
    const struct export *first = is_shareable(link, symbol) ? names_first_definition(symbol->source->name) : NULL;
    int status = first ? share_definition(link, symbol, first) : 0;
    loader_unlock();
    const struct section *section = section_of(symbol);
    bool is_variable = symbol->source->type == STT_OBJECT || symbol->source->type == STT_TLS;
    if (is_variable && !(symbol->uses & USE_FIXED) && !symbol->is_protected && section && section->source->comdat &&
        !import_export(link, symbol, NULL))
        import_native(link, symbol);
    return status;
}

static bool is_thread_local(const struct symbol *symbol) {
    const struct section *section = section_of(symbol);
    return section ? section->place.area == AREA_TLS : symbol->tls_module;
}

static int check_kind(const struct symbol *symbol) {
    bool is_missing = symbol->kind == SYMBOL_IMPORTED && !symbol->address && !symbol->tls_module;
    if (!symbol->uses || is_missing || is_thread_local(symbol) == !!(symbol->uses & USE_TLS))
        return 0;
    return fail(THAW_ESYMBOL, "%s: '%s' is thread-local in one place and not in another; declare it alike in both",
                symbol->input->object.file, symbol->source->name);
}

static int report_undefined(const struct buffer *undefined) {
    size_t count = BUFFER_COUNT(undefined, struct symbol *);
    const struct symbol *const *symbols = BUFFER_ITEMS(undefined, const struct symbol *);
    struct buffer names = {0};
    bool is_cxx = false;
    for (size_t i = 0; i < count; i++) {
        const char *name = symbols[i]->source->name;
        is_cxx |= is_one_of(name, "_Z* __cxa_* __gxx_*");
        if (i < NAMES_IN_MESSAGE)
            buffer_printf(&names, "%s'%s'", i ? ", " : "", name);
        if (i && i < NAMES_IN_MESSAGE && symbols[i]->input != symbols[0]->input)
            buffer_printf(&names, " (in %s)", symbols[i]->input->object.file);
    }
    if (count > NAMES_IN_MESSAGE)
        buffer_printf(&names, " and %zu more", count - NAMES_IN_MESSAGE);
    int status = names.failed
                     ? fail_out_of_memory()
                     : fail(THAW_ESYMBOL, "%s: undefined symbol%s %s; add the file or the library (%s) that defines %s",
                            symbols[0]->input->object.file, count > 1 ? "s" : "", (const char *)names.bytes,
                            is_cxx ? "such as -lstdc++" : "such as -lm", count > 1 ? "them" : "it");
    buffer_free(&names);
    return status;
}

int resolve_imports(struct link *link) {
    struct buffer undefined = {0};
    int status = 0;
    FOR_EACH (struct symbol *, each, &link->globals) {
        struct symbol *symbol = *each;
        bool is_import = symbol->kind == SYMBOL_UNDEFINED && symbol->uses;
        if (is_import && resolve_undefined(link, symbol))
            wrap_import(link, symbol);
        else if (is_import)
            buffer_append(&undefined, each, sizeof(struct symbol *));
        else if (!status && is_weak_definition(symbol))
            status = resolve_weak(link, symbol);
    }
    if (undefined.failed || link->imported.failed)
        status = fail_out_of_memory();
    if (!status && undefined.size)
        status = report_undefined(&undefined);
    buffer_free(&undefined);
    FOR_EACH (struct symbol *, each, &link->globals)
        if (!status)
            status = check_kind(*each);
    return status;
}

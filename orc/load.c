/* Hands a group of objects to Thaw, with the imports that ORC's rules have found for them. */
#include "base/name_map.h"
#include "orc/link.h"
#include "orc/lookup.h"

#include <ar.h>
#include <endian.h>

struct load {
    struct buffer members; /* of struct emission *: those that have an object */
    struct name_map names; /* to places in `imports` */
    struct buffer imports; /* of struct wanted * */
};

static const struct wanted *find_import(const struct load *load, const char *name) {
    uint32_t place = name_map_find(&load->names, name, strlen(name));
    return place == NAME_ABSENT ? NULL : BUFFER_ITEMS(&load->imports, struct wanted *)[place];
}

/* Thaw is asked again for its own symbols, because a thread-local variable has an address for each thread. */
static void *resolve(void *load, const char *name) {
    const struct wanted *import = find_import(load, name);
    const struct symbol *symbol = import ? import->symbol : NULL;
    return !symbol ? NULL : symbol->code ? thaw_symbol(symbol->code->module, name) : (void *)symbol->address;
}

/* To Thaw, NULL from `resolve` means to search the process. That is right only for a function that code generation has
 * added, whose reference is strong though its import is optional. */
static void bind_null_imports(const struct load *load, const struct elf_symbols *table) {
    FOR_EACH_GLOBAL (entry, table) {
        const struct wanted *import = entry->st_shndx == SHN_UNDEF ? find_import(load, elf_name(table, entry)) : NULL;
        if (!import || (import->is_optional && !elf_is_weak(entry)))
            continue;
        if (!import->symbol || (import->symbol->state == READY && !import->symbol->address))
            elf_define_as_null(entry);
    }
}

static void add_member(struct load *load, struct emission *member) {
    APPEND(&load->members, struct emission *, member);
    FOR_EACH (struct wanted, import, &member->imports) {
        uint32_t place = (uint32_t)BUFFER_COUNT(&load->imports, struct wanted *);
        name_map_add(&load->names, import->name->text, strlen(import->name->text), place);
        APPEND(&load->imports, struct wanted *, import);
    }
    if (load->names.failed)
        give_up("out of memory");
    lock();
    bind_null_imports(load, &member->table);
    unlock();
}

/* ---- Several objects go to one load as an archive, with a -u argument for each ---- */

static const char *name_in(const struct emission *member) {
    FOR_EACH (struct symbol *, symbol, &member->symbols)
        if (!is_for_side_effects((*symbol)->flags))
            return name_of(*symbol)->text;
    return "";
}

static void append_to_archive(struct buffer *archive, const char *name, const struct buffer *content) {
    buffer_printf(archive, "%-16s%-12d%-6d%-6d%-8d%-10zu" ARFMAG, name, 0, 0, 0, 0, content->size);
    buffer_append(archive, content->bytes, content->size);
    buffer_append(archive, "\n", content->size % 2);
}

static void write_archive(const struct buffer *members, struct buffer *archive) {
    struct buffer index = {0}, names = {0};
    size_t count = BUFFER_COUNT(members, struct emission *);
    FOR_EACH (struct emission *, member, members)
        buffer_append_string(&names, name_in(*member));
    size_t offset = SARMAG + sizeof(struct ar_hdr) + align_up((1 + count) * sizeof(uint32_t) + names.size, 2);
    buffer_append32(&index, htobe32((uint32_t)count));
    FOR_EACH (struct emission *, member, members) {
        buffer_append32(&index, htobe32((uint32_t)offset));
        offset += sizeof(struct ar_hdr) + align_up((*member)->object.size, 2);
    }
    buffer_append(&index, names.bytes, names.size);
    buffer_append(archive, ARMAG, SARMAG);
    append_to_archive(archive, "/", &index);
    FOR_EACH (struct emission *, member, members)
        append_to_archive(archive, "member.o/", &(*member)->object);
    if (archive->failed || index.failed || names.failed)
        give_up("out of memory");
    buffer_free(&index);
    buffer_free(&names);
}

static int load_together(const struct buffer *members, thaw_load_options *options, thaw_module **out) {
    struct buffer archive = {0}, arguments = {0};
    write_archive(members, &archive);
    FOR_EACH (struct emission *, member, members) {
        APPEND(&arguments, const char *, "-u");
        APPEND(&arguments, const char *, name_in(*member));
    }
    APPEND(&arguments, const char *, NULL);
    options->arguments = BUFFER_ITEMS(&arguments, const char *);
    int status = thaw_load_bytes(archive.bytes, archive.size, options, out);
    buffer_free(&arguments);
    buffer_free(&archive);
    return status;
}

/* ---- The load ---- */

static LLVMErrorRef take_addresses(const struct emission *member, struct code *code) {
    FOR_EACH (struct symbol *, symbol, &member->symbols) {
        if (is_for_side_effects((*symbol)->flags))
            continue;
        const char *name = name_of(*symbol)->text;
        void *address = thaw_symbol(code->module, name);
        if (!address)
            return make_error(member->session->llvm, "Missing definitions in module %s: [ %s ]", member->title, name);
        lock();
        symbol_set_code(*symbol, code, address);
        unlock();
    }
    return NULL;
}

static LLVMErrorRef load_members(struct load *load) {
    const struct emission *first = *BUFFER_ITEMS(&load->members, struct emission *);
    thaw_load_options options = {.size = sizeof options, .name = first->title, .resolve = resolve, .user = load};
    thaw_module *module;
    if (BUFFER_COUNT(&load->members, struct emission *) == 1
            ? thaw_load_bytes(first->object.bytes, first->object.size, &options, &module)
            : load_together(&load->members, &options, &module))
        return make_thaw_error(first->session->llvm);
    struct code *code = code_create(module);
    LLVMErrorRef error = NULL;
    FOR_EACH (struct emission *, member, &load->members)
        error = error ? error : take_addresses(*member, code);
    lock();
    code_release(code);
    unlock();
    return error;
}

LLVMErrorRef load_group(struct emission *const *group, size_t count) {
    struct load load = {0};
    for (size_t i = 0; i < count; i++)
        if (group[i]->object.size)
            add_member(&load, group[i]);
    LLVMErrorRef error = load.members.size ? load_members(&load) : NULL;
    buffer_free(&load.members);
    buffer_free(&load.imports);
    name_map_free(&load.names);
    return error;
}

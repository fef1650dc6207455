#include "orc/object_layer.h"

#include "base/patterns.h"
#include "orc/link.h"
#include "orc/lookup.h"
#include "orc/responsibility.h"
#include "orc/unit.h"

#include <assert.h>

#define UNTITLED "object"

/* Thaw gives each module its own of these, as ORC's linker and platform do. */
#define SUPPLIED_BY_THAW "_GLOBAL_OFFSET_TABLE_ __tls_get_addr __dso_handle __cxa_atexit atexit"

static _Thread_local struct name *transformed_title;

static struct buffer take_bytes(const struct host_llvm *llvm, LLVMMemoryBufferRef buffer) {
    struct buffer bytes = {0};
    buffer_append(&bytes, llvm->GetBufferStart(buffer), llvm->GetBufferSize(buffer));
    if (bytes.failed)
        give_up("out of memory");
    llvm->DisposeMemoryBuffer(buffer);
    return bytes;
}

static LLVMErrorRef read_symbols(const struct host_llvm *llvm, const struct object *object, struct elf_symbols *out) {
    return elf_symbols_read(&object->bytes, out)
               ? NULL
               : make_error(llvm, "%s: not a valid x86-64 ELF object file; compile it for this machine", object->title);
}

/* ---- Emitting ---- */

const char *title_in_transform(void) {
    return transformed_title ? transformed_title->text : NULL;
}

static LLVMErrorRef transform(const struct object_layer *layer, const struct host_llvm *llvm, struct object *object) {
    LLVMMemoryBufferRef buffer =
        llvm->CreateMemoryBufferWithMemoryRangeCopy(text_of(&object->bytes), object->bytes.size, object->title);
    buffer_free(&object->bytes);
    struct name *outer = transformed_title, *title = name_intern(object->title);
    transformed_title = title;
    LLVMErrorRef error = layer->transform(layer->user, &buffer);
    transformed_title = outer;
    name_release(title);
    if (buffer)
        object->bytes = take_bytes(llvm, buffer);
    return error;
}

static bool is_libcall(const struct object *object, const struct name *name) {
    FOR_EACH (struct name *, libcall, &object->libcalls)
        if (*libcall == name)
            return true;
    return false;
}

/* A weak definition that the dylib has from elsewhere becomes an import too. */
static struct buffer list_imports(const struct responsibility *responsibility, const struct object *object,
                                  const struct elf_symbols *table) {
    struct buffer imports = {0};
    FOR_EACH_GLOBAL (entry, table) {
        if (entry->st_shndx != SHN_UNDEF && !elf_is_weak(entry))
            continue;
        struct name *name = name_intern(elf_name(table, entry));
        const struct symbol *symbol = dylib_find(responsibility->dylib, name);
        if (entry->st_shndx != SHN_UNDEF && symbol && symbol->responsibility != responsibility)
            elf_undefine(entry);
        bool is_optional = elf_is_weak(entry) || is_libcall(object, name);
        if (entry->st_shndx == SHN_UNDEF && !is_one_of(name->text, SUPPLIED_BY_THAW))
            APPEND(&imports, struct wanted, (struct wanted){.name = name, .is_optional = is_optional});
        else
            name_release(name);
    }
    return imports;
}

static void take_imports(struct query *query) {
    struct emission *emission = query->user;
    if (query->error) {
        emission_end(emission, FAILED);
        session_report(query->session, query->error);
    } else {
        link_when_ready(emission, &query->wanted);
    }
    query_free(query);
}

static void find_imports(struct responsibility *responsibility, struct object *object,
                         const struct elf_symbols *table) {
    struct query *query = NEW(struct query, .session = responsibility->session, .only_finds = true,
                              .wanted = list_imports(responsibility, object, table), .finish = take_imports);
    for (struct dylib *dylib = responsibility->dylib; dylib; dylib = dylib->fallback) {
        LLVMOrcJITDylibLookupFlags flags = query->order.size ? LLVMOrcJITDylibLookupFlagsMatchExportedSymbolsOnly
                                                             : LLVMOrcJITDylibLookupFlagsMatchAllSymbols;
        APPEND(&query->order, LLVMOrcCJITDylibSearchOrderElement, (LLVMOrcCJITDylibSearchOrderElement){dylib, flags});
    }
    struct emission *emission = query->user = emission_create(responsibility);
    emission->title = copy_text(object->title);
    emission->object = object->bytes;
    emission->table = *table;
    object->bytes = (struct buffer){0};
    query_start(query);
}

void emit_object(const struct object_layer *layer, struct responsibility *responsibility, struct object *object) {
    const struct host_llvm *llvm = responsibility->session->llvm;
    struct elf_symbols table;
    LLVMErrorRef error = layer && layer->transform ? transform(layer, llvm, object) : NULL;
    if (error || (error = read_symbols(llvm, object, &table))) {
        responsibility_fail(responsibility, error);
    } else {
        elf_drop_constructors(&object->bytes);
        lock();
        if (responsibility->tracker)
            find_imports(responsibility, object, &table);
        responsibility_end(responsibility, FAILED);
        unlock();
    }
    FOR_EACH (struct name *, libcall, &object->libcalls)
        name_release(*libcall);
    buffer_free(&object->libcalls);
    buffer_free(&object->bytes);
}

/* ---- An object as a unit ---- */

struct object_unit {
    const struct object_layer *layer;
    struct object object;
};

static void materialise_object(void *user, struct responsibility *responsibility) {
    struct object_unit *unit = user;
    emit_object(unit->layer, responsibility, &unit->object);
    free(unit);
}

static void destroy_object(void *user) {
    struct object_unit *unit = user;
    buffer_free(&unit->object.bytes);
    free(unit);
}

static uint8_t flags_of(const Elf64_Sym *entry) {
    unsigned visibility = ELF64_ST_VISIBILITY(entry->st_other);
    return (visibility == STV_DEFAULT || visibility == STV_PROTECTED ? LLVMJITSymbolGenericFlagsExported : 0) |
           (elf_is_weak(entry) ? LLVMJITSymbolGenericFlagsWeak : 0) |
           (ELF64_ST_TYPE(entry->st_info) == STT_FUNC ? LLVMJITSymbolGenericFlagsCallable : 0);
}

LLVMErrorRef add_object(const struct object_layer *layer, struct dylib *dylib, struct tracker *tracker,
                        LLVMMemoryBufferRef buffer) {
    assert(dylib || tracker);
    const struct host_llvm *llvm = tracker ? tracker->llvm : dylib->session->llvm;
    struct object_unit *content = NEW(struct object_unit, layer, {UNTITLED, .bytes = take_bytes(llvm, buffer)});
    struct elf_symbols table;
    LLVMErrorRef error = read_symbols(llvm, &content->object, &table);
    if (error) {
        destroy_object(content);
        return error;
    }
    struct unit *unit = NEW(struct unit, .materialise = materialise_object, .destroy = destroy_object, .user = content);
    FOR_EACH_GLOBAL (entry, &table)
        if (entry->st_shndx != SHN_UNDEF)
            unit_promise(unit, name_intern(elf_name(&table, entry)), flags_of(entry));
    return unit_add(unit, dylib, tracker);
}

/* ---- Entry points ---- */

void LLVMOrcObjectTransformLayerSetTransform(struct object_layer *layer,
                                             LLVMOrcObjectTransformLayerTransformFunction function, void *user) {
    *layer = (struct object_layer){function, user};
}

static LLVMErrorRef add_through(const struct linking_layer *layer, struct dylib *dylib, struct tracker *tracker,
                                LLVMMemoryBufferRef buffer) {
    LLVMErrorRef error = check_linking_layer(layer);
    if (error)
        layer->session->llvm->DisposeMemoryBuffer(buffer);
    return error ? error : add_object(NULL, dylib, tracker, buffer);
}

LLVMErrorRef LLVMOrcObjectLayerAddObjectFile(struct linking_layer *layer, struct dylib *dylib,
                                             LLVMMemoryBufferRef buffer) {
    return add_through(layer, dylib, NULL, buffer);
}

LLVMErrorRef LLVMOrcObjectLayerAddObjectFileWithRT(struct linking_layer *layer, struct tracker *tracker,
                                                   LLVMMemoryBufferRef buffer) {
    return add_through(layer, NULL, tracker, buffer);
}

void LLVMOrcObjectLayerEmit(struct linking_layer *layer, struct responsibility *responsibility,
                            LLVMMemoryBufferRef buffer) {
    size_t mark = task_mark();
    struct object object = {UNTITLED, .bytes = take_bytes(layer->session->llvm, buffer)};
    LLVMErrorRef error = check_linking_layer(layer);
    if (error)
        responsibility_fail(responsibility, error);
    else
        emit_object(NULL, responsibility, &object);
    buffer_free(&object.bytes);
    run_tasks(mark);
}

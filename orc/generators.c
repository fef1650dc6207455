/* Definition generators: the host's own, and those for the process, a shared library and an archive. */
#include "base/error.h"
#include "base/file.h"
#include "base/name_map.h"
#include "orc/lookup.h"
#include "orc/object_layer.h"
#include "orc/unit.h"

#include <dlfcn.h>
#include <libelf.h>

struct generator *
LLVMOrcCreateCustomCAPIDefinitionGenerator(LLVMOrcCAPIDefinitionGeneratorTryToGenerateFunction generate, void *user,
                                           LLVMOrcDisposeCAPIDefinitionGeneratorFunction dispose) {
    /* In LLVM 14 there is no third argument, and its register holds junk. */
    if (CALLERS_LLVM()->version < 15)
        dispose = NULL;
    return NEW(struct generator, .generate = generate, .user = user, .dispose = dispose);
}

void LLVMOrcDisposeDefinitionGenerator(struct generator *generator) {
    if (generator->dispose)
        generator->dispose(generator->user);
    buffer_free(&generator->queued);
    free(generator);
}

void LLVMOrcJITDylibAddGenerator(struct dylib *dylib, struct generator *generator) {
    lock();
    APPEND(&dylib->generators, struct generator *, generator);
    unlock();
}

/* ---- Shared libraries ---- */

/* The library stays loaded, since nothing can prove that no thread runs in it. */
struct library {
    void *handle;
    char prefix;
    LLVMOrcSymbolPredicate allows;
    void *user;
};

static LLVMErrorRef generate_from_library(struct generator *generator, void *user, struct query **query,
                                          LLVMOrcLookupKind kind, struct dylib *dylib, LLVMOrcJITDylibLookupFlags flags,
                                          LLVMOrcCLookupSet absent, size_t count) {
    (void)generator, (void)query, (void)kind, (void)flags;
    const struct library *library = user;
    struct buffer found = {0};
    for (size_t i = 0; i < count; i++) {
        struct name *name = absent[i].Name;
        if ((library->prefix && name->text[0] != library->prefix) ||
            (library->allows && !library->allows(library->user, name)))
            continue;
        void *address = dlsym(library->handle, name->text + !!library->prefix);
        LLVMJITEvaluatedSymbol symbol = {(uintptr_t)address, {LLVMJITSymbolGenericFlagsExported, 0}};
        if (address)
            APPEND(&found, LLVMOrcCSymbolMapPair, (LLVMOrcCSymbolMapPair){name_retain(name), symbol});
    }
    struct unit *unit = LLVMOrcAbsoluteSymbols(BUFFER_ITEMS(&found, LLVMOrcCSymbolMapPair),
                                               BUFFER_COUNT(&found, LLVMOrcCSymbolMapPair));
    buffer_free(&found);
    return unit_add(unit, dylib, NULL);
}

static struct generator *library_generator(void *handle, char prefix, LLVMOrcSymbolPredicate allows, void *user) {
    struct library *library = NEW(struct library, handle, prefix, allows, user);
    return NEW(struct generator, .generate = generate_from_library, .user = library, .dispose = free);
}

LLVMErrorRef LLVMOrcCreateDynamicLibrarySearchGeneratorForProcess(struct generator **out, char prefix,
                                                                  LLVMOrcSymbolPredicate allows, void *user) {
    *out = library_generator(RTLD_DEFAULT, prefix, allows, user);
    return NULL;
}

LLVMErrorRef LLVMOrcCreateDynamicLibrarySearchGeneratorForPath(struct generator **out, const char *path, char prefix,
                                                               LLVMOrcSymbolPredicate allows, void *user) {
    const struct host_llvm *llvm = CALLERS_LLVM();
    void *handle = dlopen(path, RTLD_LAZY | RTLD_GLOBAL);
    *out = handle ? library_generator(handle, prefix, allows, user) : NULL;
    return handle ? NULL : make_error(llvm, "%s", dlerror());
}

/* ---- Archives ---- */

struct archive {
    struct buffer bytes;
    Elf *elf;
    Elf_Arsym *index;
    struct name_map names; /* to places in the index */
};

static void dispose_archive(void *user) {
    struct archive *archive = user;
    name_map_free(&archive->names);
    elf_end(archive->elf);
    buffer_free(&archive->bytes);
    free(archive);
}

static LLVMErrorRef add_member(const struct archive *archive, const Elf_Arsym *entry, struct dylib *dylib) {
    const struct host_llvm *llvm = dylib->session->llvm;
    Elf *member = elf_rand(archive->elf, entry->as_off) ? elf_begin(-1, ELF_C_READ_MMAP, archive->elf) : NULL;
    size_t size = 0;
    const char *bytes = member ? elf_rawfile(member, &size) : NULL;
    LLVMErrorRef error =
        bytes ? add_object(NULL, dylib, NULL, llvm->CreateMemoryBufferWithMemoryRangeCopy(bytes, size, ""))
              : make_error(llvm, "The archive's member that defines '%s' is damaged; build it again", entry->as_name);
    elf_end(member);
    return error;
}

static LLVMErrorRef generate_from_archive(struct generator *generator, void *user, struct query **query,
                                          LLVMOrcLookupKind kind, struct dylib *dylib, LLVMOrcJITDylibLookupFlags flags,
                                          LLVMOrcCLookupSet absent, size_t count) {
    (void)generator, (void)query, (void)flags;
    const struct archive *archive = user;
    LLVMErrorRef error = NULL;
    for (size_t i = 0; kind == LLVMOrcLookupKindStatic && !error && i < count; i++) {
        const struct name *name = absent[i].Name;
        uint32_t place = name_map_find(&archive->names, name->text, strlen(name->text));
        lock();
        bool came_with_another = dylib_find(dylib, name);
        unlock();
        if (place != NAME_ABSENT && !came_with_another)
            error = add_member(archive, &archive->index[place], dylib);
    }
    return error;
}

static int read_archive(const char *path, struct archive *archive) {
    int status = file_read(path, &archive->bytes);
    if (status)
        return status;
    size_t count = 0;
    elf_version(EV_CURRENT);
    archive->elf = elf_memory((char *)archive->bytes.bytes, archive->bytes.size);
    if (!(archive->index = elf_getarsym(archive->elf, &count)))
        return fail(THAW_EFORMAT, "%s: not an archive with an index; make one with 'ar rcs'", path);
    for (uint32_t i = 0; i < count && archive->index[i].as_name; i++)
        name_map_add(&archive->names, archive->index[i].as_name, strlen(archive->index[i].as_name), i);
    return archive->names.failed ? fail_out_of_memory() : 0;
}

/* Some versions of LLVM declare a fourth parameter, a triple, which only Mach-O needs. */
LLVMErrorRef create_archive_generator(struct generator **out, struct linking_layer *layer,
                                      const char *path) __asm__("LLVMOrcCreateStaticLibrarySearchGeneratorForPath");

LLVMErrorRef create_archive_generator(struct generator **out, struct linking_layer *layer, const char *path) {
    struct archive *archive = NEW(struct archive, .elf = NULL);
    *out = NULL;
    if (read_archive(path, archive)) {
        dispose_archive(archive);
        return make_error(layer->session->llvm, "%s", last_failure());
    }
    *out = NEW(struct generator, .generate = generate_from_archive, .user = archive, .dispose = dispose_archive);
    return NULL;
}

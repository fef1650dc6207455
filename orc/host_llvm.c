#include "orc/host_llvm.h"

#include "orc/memory.h"

#include <dlfcn.h>
#include <link.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <thaw/thaw.h>

/* Every LLVM has this function, and this library does not. Its address tells one LLVM from another. */
#define LANDMARK "LLVMContextCreate"

static struct host_llvm *_Atomic known;

/* Searches a loaded file and those that it needs. */
static void *symbol_from(const char *file, const char *name) {
    void *library = dlopen(file, RTLD_LAZY | RTLD_NOLOAD);
    if (!library)
        return NULL;
    void *address = dlsym(library, name);
    dlclose(library);
    return address;
}

static int list_file(struct dl_phdr_info *file, size_t size, void *names) {
    (void)size;
    buffer_append_string(names, file->dlpi_name);
    return 0;
}

/* For a call that does not come straight from LLVM's user, but through a tail call or a foreign-function interface. */
static void *only_landmark(void) {
    struct buffer names = {0};
    dl_iterate_phdr(list_file, &names);
    void *only = NULL;
    for (struct reader list = reader_over(names.bytes, names.size); reader_left(&list);) {
        void *landmark = symbol_from(read_string(&list), LANDMARK);
        if (landmark && only && landmark != only)
            give_up("the process has several LLVMs, and ORC's caller is linked with none; link it with its own");
        only = landmark ? landmark : only;
    }
    buffer_free(&names);
    return only;
}

/* The executable's name is "". */
static const char *file_at(const void *address) {
    struct dl_find_object file;
    return _dl_find_object((void *)address, &file) ? "" : file.dlfo_link_map->l_name;
}

/* LLVMGetVersion() came with 16, and the switch for opaque pointers with 15. */
static unsigned version_of(void *library) {
    __typeof__(LLVMGetVersion) *get_version = dlsym(library, "LLVMGetVersion");
    unsigned version = dlsym(library, "LLVMContextSetOpaquePointers") ? 15 : OLDEST_HOST_LLVM;
    if (get_version)
        get_version(&version, NULL, NULL);
    return version;
}

static void *required(void *library, const char *name) {
    void *function = dlsym(library, name);
    if (!function) {
        fprintf(stderr, "libthaw-orc: the host's LLVM lacks %s; use a shared libLLVM of version %d or later\n", name,
                OLDEST_HOST_LLVM);
        abort();
    }
    return function;
}

static struct host_llvm *open_llvm(const char *file) {
    void *library = allocated(dlopen(file, RTLD_LAZY | RTLD_NOLOAD));
    struct host_llvm *llvm = NEW(struct host_llvm, .version = version_of(library));
#define BIND(name) llvm->name = required(library, "LLVM" #name);
    HOST_LLVM_FUNCTIONS(BIND)
#undef BIND
    return llvm;
}

const struct host_llvm *host_llvm_at(const void *address) {
    void *landmark = symbol_from(file_at(address), LANDMARK);
    if (!landmark && !(landmark = only_landmark()))
        give_up("the process has no LLVM to be found; link the host with a shared libLLVM");
    struct host_llvm *llvm = known;
    while (llvm && (void *)llvm->ContextCreate != landmark)
        llvm = llvm->next;
    if (llvm)
        return llvm;
    /* Two threads may both add an LLVM, which does no harm. */
    llvm = open_llvm(file_at(landmark));
    while (!atomic_compare_exchange_weak(&known, &llvm->next, llvm)) {
    }
    return llvm;
}

/* A target is a static variable of its LLVM. In an LLVM of many libraries, only the caller needs all of them. */
__typeof__(LLVMCreateTargetMachine) *host_create_target_machine(LLVMTargetRef kind, const void *caller) {
    const void *places[] = {kind, caller};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        void *function = symbol_from(file_at(places[i]), "LLVMCreateTargetMachine");
        if (function && function != (void *)LLVMCreateTargetMachine)
            return function;
    }
    return required(RTLD_NEXT, "LLVMCreateTargetMachine");
}

LLVMErrorRef make_error(const struct host_llvm *llvm, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text;
    if (vasprintf(&text, format, arguments) < 0)
        give_up("out of memory");
    va_end(arguments);
    LLVMErrorRef error = llvm->CreateStringError(text);
    free(text);
    return error;
}

LLVMErrorRef make_thaw_error(const struct host_llvm *llvm) {
    return llvm->CreateStringError(thaw_error());
}

char *take_message(const struct host_llvm *llvm, char *message) {
    char *copy = copy_text(message);
    llvm->DisposeMessage(message);
    return copy;
}

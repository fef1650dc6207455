/* ORC's DumpObjects: a transform that writes each object to a file of its own. */
#include "base/error.h"
#include "base/file.h"
#include "base/strings.h"
#include "orc/object_layer.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

struct dumper {
    const struct host_llvm *llvm;
    char *folder, *stem;
};

struct dumper *LLVMOrcCreateDumpObjects(const char *folder, const char *stem) {
    return NEW(struct dumper, CALLERS_LLVM(), copy_text(*folder ? folder : "."), copy_text(stem));
}

void LLVMOrcDisposeDumpObjects(struct dumper *dumper) {
    free(dumper->folder);
    free(dumper->stem);
    free(dumper);
}

/* Creates the first of STEM.o, STEM.2.o and so on that is not there yet. */
static int claim_path(const struct dumper *dumper, struct buffer *path) {
    const char *stem = *dumper->stem ? dumper->stem : basename(title_in_transform() ? title_in_transform() : "object");
    int length = (int)strlen(stem) - (ends_with(stem, ".o") ? 2 : 0);
    for (unsigned number = 1;; number++) {
        buffer_free(path);
        buffer_printf(path, number == 1 ? "%s/%.*s.o" : "%s/%.*s.%u.o", dumper->folder, length, stem, number);
        int file = open(text_of(path), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (file >= 0) {
            close(file);
            return 0;
        }
        if (errno != EEXIST)
            return fail(THAW_EIO, "%s: %s; dump objects to a folder that is writable", text_of(path), strerror(errno));
    }
}

LLVMErrorRef LLVMOrcDumpObjects_CallOperator(struct dumper *dumper, LLVMMemoryBufferRef *object) {
    const struct host_llvm *llvm = dumper->llvm;
    struct buffer path = {0};
    int status = claim_path(dumper, &path);
    if (!status)
        status = file_write(text_of(&path), 0666, llvm->GetBufferStart(*object), llvm->GetBufferSize(*object));
    buffer_free(&path);
    if (!status)
        return NULL;
    llvm->DisposeMemoryBuffer(*object);
    *object = NULL;
    return make_error(llvm, "%s", last_failure());
}

/* Offers every function of an IR file to the code generator. Prints those that it declines, and what the rest took. */
#include "aotc/ir/ir.h"
#include "jit/codegen/codegen.h"

#include <llvm-c/IRReader.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static struct codegen_binding bind_global(void *context, LLVMValueRef global) {
    (void)context;
    return (struct codegen_binding){0, !LLVMIsDeclaration(global)};
}

static uint32_t bind_library_call(void *context, const char *name) {
    (void)context;
    (void)name;
    return CODEGEN_NO_LINK;
}

static bool keeps_frame(void *context, LLVMValueRef call) {
    (void)context;
    (void)call;
    return false;
}

static bool reaches_libm(void *context, const char *name) {
    (void)context;
    (void)name;
    return true;
}

int main(int argc, char **argv) {
    LLVMContextRef context = LLVMContextCreate();
    LLVMMemoryBufferRef file;
    struct codegen_unit unit = {NULL, "x86-64", NULL, bind_global, bind_library_call, keeps_frame, reaches_libm};
    char *message = "usage: generate FILE";
    if (argc != 2 || LLVMCreateMemoryBufferWithContentsOfFile(argv[1], &file, &message) ||
        LLVMParseIRInContext(context, file, &unit.module, &message)) {
        fprintf(stderr, "%s\n", message);
        return EXIT_FAILURE;
    }
    clock_t start = clock();
    struct codegen *codegen = codegen_create(&unit);
    struct buffer parcel = {0};
    unsigned count = 0, declined = 0;
    FOR_EACH_FUNCTION (function, unit.module) {
        if (!codegen || LLVMIsDeclaration(function))
            continue;
        const char *reason = codegen_add(codegen, function, count++, COUNT_CALLS_AND_LOOPS);
        if (reason)
            printf("%s: %s\n", name_of(function), reason);
        declined += reason != NULL;
    }
    if (codegen)
        codegen_write_parcel(codegen, 0, &parcel);
    printf("%u functions, %u declined; a parcel of %zu bytes in %.1f ms\n", count, declined, parcel.size,
           1e3 * (double)(clock() - start) / CLOCKS_PER_SEC);
    int status = codegen && !parcel.failed ? EXIT_SUCCESS : EXIT_FAILURE;
    buffer_free(&parcel);
    codegen_destroy(codegen);
    LLVMDisposeModule(unit.module);
    LLVMContextDispose(context);
    return status;
}

/* The API's functions that compile and load nothing. They read their files and flags as a load does. */
#include "base/error.h"
#include "loader/api/tool_hooks.h"
#include "loader/input/compiling.h"

static int compile(const char *function, const void *bytes, size_t size, const thaw_load_options *given,
                   enum product product, struct buffer *out) {
    thaw_load_options options;
    int status = read_load_options(bytes ? "<bytes>" : "", given, &options), cancellation;
    if (status)
        return status;
    if (!bytes && !*options.name)
        return fail(THAW_EINVAL, "%s: it needs bytes, or the name of a file in its options", function);
    thaw_hooks hooks = current_hooks();
    struct gathering gathering = {.options = &options, .hooks = &hooks};
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    status = gather(&gathering, &(struct load_source){options.name, bytes, .size = size});
    if (!status)
        status = compile_gathered(&gathering, product, out);
    gathering_free(&gathering);
    pthread_setcancelstate(cancellation, NULL);
    if (status)
        buffer_free(out);
    return status;
}

int thaw_compile(const void *bytes, size_t size, const thaw_load_options *options, int form, void **out,
                 size_t *out_size) {
    static const enum product products[] = {
        [THAW_OBJECT] = PRODUCT_OBJECT, [THAW_ASSEMBLY] = PRODUCT_ASSEMBLY, [THAW_IR] = PRODUCT_OPTIMISED_IR};
    if (form < THAW_OBJECT || form > THAW_IR)
        return fail(THAW_EINVAL, "thaw_compile: the form must be THAW_OBJECT, THAW_ASSEMBLY or THAW_IR");
    if (!out || !out_size)
        return fail(THAW_EINVAL, "thaw_compile: it needs a place for the output and one for its size");
    struct buffer product = {0};
    int status = compile("thaw_compile", bytes, size, options, products[form], &product);
    if (!status) {
        *out = product.bytes;
        *out_size = product.size;
    }
    return status;
}

int thaw_add_runtime(const void *bytes, size_t size, const thaw_load_options *options) {
    struct buffer product = {0};
    int status = compile("thaw_add_runtime", bytes, size, options, PRODUCT_RUNTIME, &product);
    return status ? status : register_runtime(&product);
}

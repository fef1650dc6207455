/* Objects on their way to the linker: the host may transform each, and then its imports are looked up. */
#ifndef THAW_ORC_OBJECT_LAYER_H
#define THAW_ORC_OBJECT_LAYER_H

#include "orc/session.h"

/* Thaw does all the linking, so the host's choice of a linking layer makes no difference. */
struct linking_layer {
    struct session *session;
    const char *unsupported; /* the function that made it, if Thaw cannot do what that asks */
};

struct object_layer {
    LLVMOrcObjectTransformLayerTransformFunction transform;
    void *user;
};

struct object {
    const char *title;
    struct buffer bytes;
    struct buffer libcalls; /* of struct name *, held: the imports that code generation has added to the IR's own */
};

/* These run without the lock, and own their last two arguments. A NULL layer transforms nothing. */
LLVMErrorRef add_object(const struct object_layer *layer, struct dylib *dylib, struct tracker *tracker,
                        LLVMMemoryBufferRef buffer);
void emit_object(const struct object_layer *layer, struct responsibility *responsibility, struct object *object);

/* An error if the layer was made by a function that is not supported. */
LLVMErrorRef check_linking_layer(const struct linking_layer *layer);

/* The title of the object that this thread is transforming, or NULL. LLVM's C API cannot read a buffer's own. */
const char *title_in_transform(void);

#endif

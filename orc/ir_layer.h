/* IR on its way to an object: the host may transform each module, and Thaw's helper then generates its code. */
#ifndef THAW_ORC_IR_LAYER_H
#define THAW_ORC_IR_LAYER_H

#include "orc/object_layer.h"
#include "orc/target.h"

struct ir_layer {
    struct target *target;
    char *data_layout;
    struct object_layer next;
    LLVMOrcIRTransformLayerTransformFunction transform;
    void *user;
};

/* Without the lock. Owns the module. It goes under `tracker`, or else under the default tracker of `dylib`. */
LLVMErrorRef add_ir(const struct ir_layer *layer, struct dylib *dylib, struct tracker *tracker,
                    struct ir_module *module);

#endif

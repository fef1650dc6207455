/* Collects the machine code of some functions, and writes it as a parcel. */
#ifndef THAW_JIT_CODEGEN_PARCEL_BUILDER_H
#define THAW_JIT_CODEGEN_PARCEL_BUILDER_H

#include "jit/codegen/emitter.h"
#include "jit/codegen/lowering.h"

/* Starts as {0}. Its buffers record a lack of memory. */
struct parcel_builder {
    struct buffer imports, names;
    struct buffer data, data_fixups; /* the constants that follow the cells */
    struct buffer bodies;            /* each: parcel_body | bytes | fixups, as in the parcel */
    uint32_t body_count, counts_size;
    uint64_t code_size;
};

/* `cie` is the one that functions without exception tables share. It must come before any body. */
void parcel_builder_begin(struct parcel_builder *builder, const struct assembler *cie);
/* Takes the body's link and its numbers of slots and sites from `body`. Gives an import to each symbol that it uses. */
void parcel_builder_add(struct parcel_builder *builder, struct parcel_body body, const struct machine_code *code,
                        struct symbol *symbols);
/* Once, after the last body. */
void parcel_builder_write(struct parcel_builder *builder, uint64_t microseconds, struct buffer *out);
void parcel_builder_free(struct parcel_builder *builder);

#endif

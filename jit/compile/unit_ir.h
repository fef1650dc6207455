/* A snapshot's IR, from which functions are taken one batch at a time. Only what is asked for is ever parsed. */
#ifndef THAW_JIT_COMPILE_UNIT_IR_H
#define THAW_JIT_COMPILE_UNIT_IR_H

#include "aotc/embed/survey.h"
#include "format/snapshot.h"

/* In a batch, local, oddly named and foreign globals get this prefix and their link as a name. Otherwise the optimiser
 * would take a name such as `log` for the C library's function. */
#define LINK_PREFIX "thaw.link."

struct unit_ir {
    const struct snapshot_header *header;
    const char *name; /* for messages */
    struct buffer inflated;
    bool is_foreign;     /* see batch_units.h; it borrows the home unit's context */
    uint32_t first_link; /* the batch-wide number of its link 0 */

    LLVMContextRef context;
    LLVMModuleRef module;
    LLVMPassManagerRef reader;
    LLVMValueRef *globals;  /* by link */
    bool *is_taken;         /* by link: the body has moved into a batch */
    uint32_t *body_sizes;   /* by link, in bytes of bitcode; 0 unless the unit is lazy and its bitcode as expected */
    struct buffer *callees; /* by link: see callees.h */
    struct name_map links_by_global, links_by_name;
};

/* A context that ignores diagnostics. By default, LLVM exits on bad bitcode. */
LLVMContextRef create_quiet_context(void);

/* Borrows the header and the name. Close it also after a failure. */
int unit_ir_open(const struct snapshot_header *header, const char *name, struct unit_ir *out);
/* Opens a foreign unit in the home's context. Close it before the home. */
int unit_ir_open_foreign(const struct unit_ir *home, const struct snapshot_header *header, struct unit_ir *out);
/* Reads the bitcode again, to restore the functions that were taken. All earlier LLVM values become invalid. */
int unit_ir_reopen(struct unit_ir *ir);
void unit_ir_close(struct unit_ir *ir);

static inline uint32_t link_flags(const struct unit_ir *ir, uint32_t link) {
    return link < ir->header->link_count ? snapshot_links(ir->header)[link].flags : 0;
}

/* Returns the function of a separable link that has not been taken, and parses its body if need be. */
LLVMValueRef unit_ir_function(struct unit_ir *ir, uint32_t link);

/* These return NAME_ABSENT for a global that has no link, or an instruction that is no direct call of one that has. */
static inline uint32_t link_of_global(const struct unit_ir *ir, LLVMValueRef global) {
    return number_of(&ir->links_by_global, global);
}
uint32_t link_of_callee(const struct unit_ir *ir, LLVMValueRef instruction);

/* Whether the unit defines the link's global. */
bool has_definition(const struct unit_ir *ir, uint32_t link);
/* Whether the unit defines the link's global, and the link is sure to lead to that definition. */
bool is_own(const struct unit_ir *ir, uint32_t link);

enum batch_use { FOR_PLAIN_OBJECT, FOR_CODE_GENERATOR, FOR_OPTIMISER };

/* An LLVM module that is being built from some of a unit's functions. Every other global in it is a declaration. The
 * functions below are in extract.c. */
struct batch {
    struct unit_ir *ir;
    LLVMModuleRef module;
    LLVMValueRef *copies; /* by link */
    enum batch_use use;
    struct buffer unfilled; /* links of constants whose contents the optimiser is to see */
};

/* Whether two units agree on all the module-wide settings that code generation reads. */
bool can_share_batch(const struct unit_ir *one, const struct unit_ir *other);
/* A foreign unit passes the home's `module`, and the home passes NULL. Returns false if memory ran out. */
bool batch_begin(struct unit_ir *ir, enum batch_use use, LLVMModuleRef module, struct batch *out);
/* Returns the batch's global for a link, and declares it on first use. */
LLVMValueRef batch_global(struct batch *batch, uint32_t link);
/* Moves a function's body into the batch, where it is compiled if `is_emitted`, and else only there to be inlined. */
LLVMValueRef batch_take(struct batch *batch, uint32_t link, bool is_emitted);
/* Frees all but the module. False if memory ran out at any step. */
bool batch_end(struct batch *batch);

#endif

/* A snapshot's IR, from which functions are taken one batch at a time. Only what is asked for is ever parsed. */
#ifndef THAW_JIT_COMPILE_UNIT_IR_H
#define THAW_JIT_COMPILE_UNIT_IR_H

#include "aotc/embed/survey.h"
#include "format/snapshot.h"

/* Local and oddly named globals, and all of a guest's, are called this in a batch, followed by their link: the
 * optimiser takes an external name such as `log` for the C library's function. */
#define LINK_PREFIX "thaw.link."

struct unit_ir {
    const struct snapshot_header *header;
    const char *name; /* for messages */
    struct buffer inflated;
    bool is_foreign;     /* see party.h; it has another's context */
    uint32_t first_link; /* in its party's numbering */

    LLVMContextRef context;
    LLVMModuleRef module;
    LLVMPassManagerRef reader;
    LLVMValueRef *globals;  /* by link */
    bool *is_taken;         /* likewise: its body has gone into a batch */
    struct buffer *callees; /* likewise: see callees.h */
    struct name_map links_by_global, links_by_name;
};

/* Borrows the header and the name. Close it also after a failure. */
int unit_ir_open(const struct snapshot_header *header, const char *name, struct unit_ir *out);
/* The same for a guest, which is closed before its home is. */
int unit_ir_open_foreign(const struct unit_ir *home, const struct snapshot_header *header, struct unit_ir *out);
/* Brings back the functions that were taken. Every value of the original becomes invalid. */
int unit_ir_reopen(struct unit_ir *ir);
void unit_ir_close(struct unit_ir *ir);

static inline uint32_t link_flags(const struct unit_ir *ir, uint32_t link) {
    return link < ir->header->link_count ? snapshot_links(ir->header)[link].flags : 0;
}

/* The function of a separable link that has not been taken, with its body. */
LLVMValueRef unit_ir_function(struct unit_ir *ir, uint32_t link);

/* These give NAME_ABSENT for what has no link. */
static inline uint32_t link_of_global(const struct unit_ir *ir, LLVMValueRef global) {
    return number_of(&ir->links_by_global, global);
}
uint32_t link_of_callee(const struct unit_ir *ir, LLVMValueRef instruction);

enum batch_use { FOR_PLAIN_OBJECT, FOR_CODE_GENERATOR, FOR_OPTIMISER };

/* A module that is being made from an original's functions. All else in it is declared. */
struct batch {
    struct unit_ir *ir;
    LLVMModuleRef module;
    LLVMValueRef *copies; /* by link */
    enum batch_use use;
    struct buffer unfilled; /* links of constants whose contents the optimiser is to see */
};

/* Whether the two agree on all that code generation takes from a module as a whole. */
bool can_share_batch(const struct unit_ir *one, const struct unit_ir *other);
/* A guest adds to its home's `module`, which is NULL for the home itself. False if memory ran out. */
bool batch_begin(struct unit_ir *ir, enum batch_use use, LLVMModuleRef module, struct batch *out);
/* The batch's own global for a link. */
LLVMValueRef batch_global(struct batch *batch, uint32_t link);
/* Moves a function's body into the batch, where it is compiled if `is_emitted`, and else only there to be inlined. */
LLVMValueRef batch_take(struct batch *batch, uint32_t link, bool is_emitted);
/* Frees all but the module. False if memory ran out at any step. */
bool batch_end(struct batch *batch);

#endif

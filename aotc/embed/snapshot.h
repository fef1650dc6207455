/* The passes that put a snapshot (format/snapshot.h) in an object, in their order. Each does nothing unless asked. */
#ifndef THAW_AOTC_EMBED_SNAPSHOT_H
#define THAW_AOTC_EMBED_SNAPSHOT_H

#include "aotc/emit/listing.h"

/* A module is not made lazy if more than 1/EAGER_SHARE of it would have to be compiled at once, unoptimised. */
enum { EAGER_SHARE = 4 };

/* Whether a module that was asked to be lazy cannot be, or had better not. */
bool needs_compiling_whole(const struct compilation *job, LLVMModuleRef module);

/* partial_read.c. Runs before read_inputs(), and may do its work. */
int read_partially(struct compilation *job);
/* Decides whether the module is lazy. Runs before the optimiser. */
int choose_laziness(struct compilation *job);
/* optimise() calls these, so that it sees only those functions of a lazy module that cannot wait: see early.h. */
int narrow_optimisation(struct compilation *job);
void end_narrowed_optimisation(struct compilation *job);
/* Saves the bitcode. Runs after the optimiser. */
int take_snapshot(struct compilation *job);
/* Sets the links' flags, once the pinned methods are known. A lazy module's other methods lose their code here. */
int choose_separable(struct compilation *job);
/* defer.c. defer_methods() empties the bodies. list_deferred_methods() writes their assembly itself where it can, since
 * LLVM takes as long over an empty function as over a hundred instructions. */
void defer_methods(struct compilation *job);
void list_deferred_methods(const struct compilation *job, struct buffer *assembly);

void put_snapshot_links(const struct compilation *job, const struct listing *listing, struct buffer *out);
/* `assembled` is the section that put_snapshot_links() began. `out` has room for complete_snapshot_size() bytes. */
size_t complete_snapshot_size(const struct compilation *job, const struct object_section *assembled);
void complete_snapshot(const struct compilation *job, const struct object_section *assembled, uint8_t *out);
void snapshot_free(struct compilation *job);

#endif

/* The passes that put a snapshot (format/snapshot.h) in an object, in their order. Each does nothing unless asked. */
#ifndef THAW_AOTC_EMBED_SNAPSHOT_H
#define THAW_AOTC_EMBED_SNAPSHOT_H

#include "aotc/emit/listing.h"

/* A module is not worth being lazy if more than this fraction of it would be compiled at once, and unoptimised. */
enum { EAGER_SHARE = 4 };

/* Whether a module that was asked to be lazy cannot be, or had better not. */
bool needs_compiling_whole(const struct job *job, LLVMModuleRef module);

/* outline.c. Before read_inputs(), whose work it may do. */
int read_outline(struct job *job);
/* Before the optimiser. */
int choose_laziness(struct job *job);
/* Parts of optimise(). Of a lazy module, they let it see only the functions that cannot wait: see early.h. */
int narrow_optimisation(struct job *job);
void end_narrowed_optimisation(struct job *job);
/* After it. */
int take_snapshot(struct job *job);
/* Once the methods that cannot move are known. A lazy module's other methods lose their code here. */
int choose_separable(struct job *job);
/* defer.c. The first is a part of that. The second writes the listing of those methods itself where it can, and leaves
 * LLVM their declarations: generating an empty function costs as much as a hundred instructions do. */
void defer_methods(struct job *job);
void list_deferred_methods(const struct job *job, struct buffer *assembly);

void put_snapshot_links(const struct job *job, const struct listing *listing, struct buffer *out);
/* `assembled` is the section that put_snapshot_links() began. */
void complete_snapshot(const struct job *job, const struct object_section *assembled, struct buffer *out);
void snapshot_free(struct job *job);

#endif

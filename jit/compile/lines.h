/* Carries line numbers from the snapshots of a batch to its parcel: see format/parcel_lines.h. */
#ifndef THAW_JIT_COMPILE_LINES_H
#define THAW_JIT_COMPILE_LINES_H

#include "format/object.h"

#include <llvm-c/Core.h>

/* Has LLVM emit lines for the functions that move from `unit` into `batch`. False if memory ran out. */
bool share_line_tables(LLVMModuleRef unit, LLVMModuleRef batch);

/* For a function whose blocks have moved. */
void move_subprogram(LLVMValueRef from, LLVMValueRef to);

/* Gives each call that Thaw has added a location, without which LLVM cannot inline it. */
void locate_added_calls(LLVMModuleRef batch);

bool has_lines(const struct object *object);

/* Appends the object's parcel_lines. `homes` has an address, or 0, for each section. */
void put_parcel_lines(const struct object *object, const uint64_t *homes, struct buffer *out);

#endif

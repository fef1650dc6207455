/* Unwind records and exception tables, as the System V and Itanium C++ ABIs define them. */
#ifndef THAW_JIT_CODEGEN_UNWIND_H
#define THAW_JIT_CODEGEN_UNWIND_H

#include "jit/codegen/emitter.h"

/* Each says what the instruction just emitted did to the frame, so the record is right at every instruction. */
void describe_pushed_rbp(struct emitter *emitter);
void describe_frame_pointer(struct emitter *emitter);
void describe_saved_registers(struct emitter *emitter, uint32_t set);
void describe_leaving(struct emitter *emitter);
/* After a return, for the code that follows it. */
void describe_frame_again(struct emitter *emitter);

/* Appends the FDE to the body. A function that has invokes also gets a CIE and an LSDA of its own in its data. */
void put_unwind_record(struct emitter *emitter, uint32_t code_size);
/* `personality` is a symbol, or NONE for the CIE that the other functions share. */
void put_cie(struct assembler *as, uint32_t personality);

void put_unsigned_leb(struct assembler *as, uint64_t value);
void put_signed_leb(struct assembler *as, int64_t value);

#endif

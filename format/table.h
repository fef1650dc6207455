/* A method's two fixed parts: its entry in the module's table, and its stub. Freestanding. */
#ifndef THAW_FORMAT_TABLE_H
#define THAW_FORMAT_TABLE_H

#include "base/bytes.h"

/* `arg` is a unit_key() in an object, a linked_arg() in a linked module, and the pager's own in a process. */
struct entry {
    uint64_t arg;
    uintptr_t target;
};
_Static_assert(sizeof(struct entry) == 16, "entries are 16 bytes");

/*
 *            cc                 keeps the symbol even, as C++ member pointers need
 *            e8 rel32           call trampoline; an armed entry points here
 *   symbol:  ff 25 rel32        jmp *target(%rip)
 *
 * A stub is always known by its symbol's address. In an object the call is five more int3 bytes, so that the object
 * links without a runtime; the loader or the link step writes it.
 *
 * A packed module may have *closed* stubs, whose `ff 25` is `eb f9`: a short jump back to the call.
 */
enum { STUB_CALL_SIZE = 5, STUB_OPCODE_SIZE = 2, STUB_JUMP_SIZE = 6, STUB_SIZE = 12, STUB_ALIGNMENT = 2 };

/* `call *target(%rip)` and its unbound form, `addr32 call symbol`, both take this much. So do the jumps. */
enum { TABLE_CALL_SIZE = 6 };

static inline bool stub_has_jump(const uint8_t *symbol) {
    return symbol[0] == 0xff && symbol[1] == 0x25;
}

/* Leaves out the first byte, where a debugger may have put a breakpoint. */
static inline bool stub_is_closed(const uint8_t *symbol) {
    return symbol[1] == 0xf9;
}

static inline void stub_set_open(uint8_t *symbol, bool open) {
    symbol[0] = open ? 0xff : 0xeb;
    symbol[1] = open ? 0x25 : 0xf9;
}

/* `symbol` holds the bytes of the stub that lies at `address`. */
static inline uint64_t stub_entry_address(const uint8_t *symbol, uint64_t address) {
    return address + STUB_JUMP_SIZE + (uint64_t)(int32_t)load32(symbol + 2) - offsetof(struct entry, target);
}

static inline void stub_write_call(uint8_t *symbol, uint64_t address, uint64_t trampoline) {
    symbol[-STUB_CALL_SIZE] = 0xe8;
    store32(symbol - 4, (uint32_t)(trampoline - address));
}

/* `field` is the displacement of a call or jump that takes TABLE_CALL_SIZE bytes. */
static inline bool is_unbound_call(const uint8_t *field) {
    return field[-2] == 0x67 && (field[-1] == 0xe8 || field[-1] == 0xe9);
}

/* Turns an unbound call or jump, whose displacement lies at `address`, into one through the pointer at `cell`. */
static inline void bind_call(uint8_t *field, uint64_t address, uint64_t cell) {
    field[-1] = field[-1] == 0xe8 ? 0x15 : 0x25;
    field[-2] = 0xff;
    store32(field, (uint32_t)(cell - (address + 4)));
}

#endif

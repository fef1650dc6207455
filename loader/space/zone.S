/*
 * A zone library: the address space of loaded modules. It has no code. It is a shared library because unwinders,
 * dladdr() and dlsym(RTLD_NEXT) know only addresses that lie in one. zone.ld lays it out.
 */
#include "loader/space/zone.h"

#ifdef ZONE_SHIFT
#define RESERVE_SIZE (ZONE_RESERVE_SIZE >> ZONE_SHIFT)
#define ZONE_SLOTS_SIZE SLOTS_SIZE(ZONE_SIZE >> ZONE_SHIFT)
#else
#define RESERVE_SIZE WIDE_RESERVE_SIZE
#define ZONE_SLOTS_SIZE SLOTS_SIZE(ZONE_SIZE)
#endif

        /* An .eh_frame_hdr with no entries. The pager adds them. */
        .section .thaw.unwind, "aw", @progbits
        .balign 4
        .globl __thaw_zone_unwind
        .type __thaw_zone_unwind, @object
__thaw_zone_unwind:
        .byte 1, 0x1b, 0x03, 0x3b
        .long no_frames - .
        .long 0
        .size __thaw_zone_unwind, . - __thaw_zone_unwind

        /* The table goes on in the rest of the header's page, and then here. */
        .section .thaw.slots, "a", @nobits
        .globl __thaw_zone_slots
__thaw_zone_slots:
        .zero ZONE_SLOTS_SIZE

        .section .thaw.frames, "a", @progbits
        .balign 4
no_frames:
        .long 0

        /* Only its ends are sections: where a section lies, gdb looks for symbols in no other file. */
        .section .thaw.reserve, "a", @nobits
        .balign 4096
        .globl __thaw_zone_reserve, __thaw_zone_reserve_size
        .hidden __thaw_zone_reserve_size
        .set __thaw_zone_reserve_size, RESERVE_SIZE
__thaw_zone_reserve:
        .zero 1
        .section .thaw.reserve_end, "a", @nobits
        .zero 1

        .section .note.GNU-stack, "", @progbits

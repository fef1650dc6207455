/* See probes.h. Every register but the flags is kept, and the handlers use no vector register. */
#include "control/trace/probes.h"

/* `above` is how far the interrupted call's stack pointer lies from the word that the probe pushed. */
.macro call_handler handler, above
    push    %rbp
    .cfi_def_cfa_offset 8 + \above
    .cfi_offset %rbp, -8 - \above
    mov     %rsp, %rbp
    .cfi_def_cfa_register %rbp
    .irp register, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11
    push    %\register
    .endr
    and     $-16, %rsp
    lea     8(%rbp), %rdi
    call    \handler
    lea     -72(%rbp), %rsp
    .irp register, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax
    pop     %\register
    .endr
    pop     %rbp
    .cfi_def_cfa %rsp, \above
    .cfi_restore %rbp
    ret
.endm

.macro function name
    .globl  \name
    .hidden \name
    .type   \name, @function
\name:
.endm

    .section .text.thaw.probes, "ax", @progbits

function entry_probes
    .cfi_startproc
    .rept ENTRY_PROBE_COUNT
    .byte   0xe8
    .long   .Lenter - . - 4
    .endr
.Lenter:
    .cfi_def_cfa_offset 16
    call_handler on_entry, 16
    .cfi_endproc
    .size   entry_probes, . - entry_probes

/*
 * A probe's frame takes no stack, but libgcc tells frames apart by their CFA, so it claims a word and gives the stack
 * pointer a rule of its own. Unwind records can hold no address: the rule for the return address follows the probe's
 * call to the word before .Lleave, which holds the distance from any probe to its place in the table.
 */
    .p2align 3
    .cfi_startproc
    .cfi_escape 0x16, 7, 2, 0x77, 0 /* rsp = rsp */
    /* rip = ~*(rip + *(rip + *(uint32_t *)(rip + 1) - 3)) */
    .cfi_escape 0x16, 16, 15, 0x80, 0, 0x12, 0x12, 0x23, 1, 0x94, 4, 0x22, 0x33, 0x1c, 0x06, 0x22, 0x06, 0x20
    .fill   RETURN_PROBE_SIZE, 1, 0xcc /* unwinders look at the byte before a return address */
function return_probes
    .rept 1 << RETURN_PROBE_BITS
    .byte   0xe8
    .long   .Lleave - . - 4
    .fill   RETURN_PROBE_SIZE - 5, 1, 0xcc
    .endr
    .cfi_endproc
    .quad   return_addresses - . + (RETURN_PROBE_SIZE << RETURN_PROBE_BITS)
.Lleave:
    .cfi_startproc
    /* A signal's unwinder cannot tell whether the word has been swapped yet. */
    .cfi_undefined %rip
    call_handler on_return, 8
    .cfi_endproc
    .size   return_probes, . - return_probes

    .section .note.GNU-stack, "", @progbits

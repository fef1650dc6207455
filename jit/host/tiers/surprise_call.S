/* SURPRISE_FUNCTION (format/parcel.h). Optimised code calls it with LLVM's preserve_most convention, so it keeps every
 * general register but r11. Threads share the countdown with no lock, since a lost update does no harm. */
#define SURPRISES_PER_SAMPLE 16381 /* a prime, so that no short cycle of sites always escapes */

    .text
    .globl  report_surprise
    .hidden report_surprise
    .type   report_surprise, @function
    .p2align 4
report_surprise:
    .cfi_startproc
    endbr64
    decq    countdown(%rip)
    jle     1f
    ret
1:  movq    $(SURPRISES_PER_SAMPLE), countdown(%rip)
    push    %rbp
    .cfi_def_cfa_offset 16
    .cfi_offset %rbp, -16
    mov     %rsp, %rbp
    .cfi_def_cfa_register %rbp
    .irp register, rax, rcx, rdx, rsi, rdi, r8, r9, r10
    push    %\register
    .endr
    mov     8(%rbp), %rdi
    mov     $(SURPRISES_PER_SAMPLE), %esi
    call    sample_surprise
    .irp register, r10, r9, r8, rdi, rsi, rdx, rcx, rax
    pop     %\register
    .endr
    pop     %rbp
    .cfi_def_cfa %rsp, 8
    ret
    .cfi_endproc
    .size   report_surprise, . - report_surprise

    .data
    .p2align 3
countdown:
    .quad   SURPRISES_PER_SAMPLE

    .section .note.GNU-stack, "", @progbits

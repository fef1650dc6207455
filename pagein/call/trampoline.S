/*
 * An armed entry leads to its stub's `call`, and that call comes here. The return address is the stub's symbol: it
 * names the method, and returning to it jumps through the entry again. So no register carries the target, every
 * register but the flags is kept whatever the calling convention, and a method that is evicted again before the jump
 * just comes back.
 */
#include "pagein/call/trampoline.h"

/* Saves the vector state below %rsp, and leaves %rsp there. Changes %rax and %rdx. */
.macro save_vectors
    mov     vector_state_size(%rip), %eax
    sub     %rax, %rsp
    and     $-64, %rsp
    xor     %edx, %edx
    .irp offset, 512, 520, 528, 536, 544, 552, 560, 568
    mov     %rdx, \offset(%rsp)             /* XRSTOR faults on a dirty header */
    .endr
    mov     vector_state_mask(%rip), %eax
    test    %eax, %eax
    jz      1f
    xsave64 (%rsp)
    jmp     2f
1:  fxsave64 (%rsp)
2:
.endm

.macro restore_vectors
    xor     %edx, %edx
    mov     vector_state_mask(%rip), %eax
    test    %eax, %eax
    jz      1f
    xrstor64 (%rsp)
    jmp     2f
1:  fxrstor64 (%rsp)
2:
.endm

.macro begin_function name
    .globl  \name
    .type   \name, @function
    .p2align 4
\name:
    .cfi_startproc
    push    %rbp
    .cfi_def_cfa_offset 16
    .cfi_offset %rbp, -16
    mov     %rsp, %rbp
    .cfi_def_cfa_register %rbp
.endm

.macro end_function name
    leave
    .cfi_def_cfa %rsp, 8
    .cfi_restore %rbp
    ret
    .cfi_endproc
    .size   \name, . - \name
.endm

    .text

begin_function __thaw_trampoline
    pushq   $TRANSIT_MARK
    /* The first five are kept anyway. They are here for a scan to see. */
    .irp register, rbx, r12, r13, r14, r15, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11
    push    %\register
    .endr
    and     $-16, %rsp
    lea     8(%rbp), %rdi
    call    handle_armed_call
    test    %rax, %rax
    jz      .Lresume

    /* The host's code runs next, on this stack. */
    mov     %rax, %rdi
    lea     8(%rbp), %rsi
    save_vectors
    call    handle_miss
    restore_vectors

.Lresume:
    lea     -120(%rbp), %rsp
    .irp register, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax
    pop     %\register
    .endr
    movq    $0, -8(%rbp)                    /* a stale mark would keep a module loaded */
end_function __thaw_trampoline
    .globl  trampoline_end
    .hidden trampoline_end
trampoline_end:

/* int64_t call_on_stack(job_step *step, void *job, void *stack_top) */
    .hidden call_on_stack
begin_function call_on_stack
    mov     %rdx, %rsp
    save_vectors
    mov     %rdi, %rax
    mov     %rsi, %rdi
    call    *%rax
    mov     %rax, %rcx
    restore_vectors
    mov     %rcx, %rax
end_function call_on_stack

    .section .note.GNU-stack, "", @progbits

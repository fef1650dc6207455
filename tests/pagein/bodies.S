/* Bodies for synthetic modules, in assembly so that the tests know what is on the stack at every moment. */

    .section .rodata
/*
 * long body(void (*callback)(void), volatile int *gate)
 *
 * Calls `callback` unless it is null, and wipes the return address of that call. If there is a gate, sets it to 1 and
 * spins until it changes. Returns the 32-bit number with which the body ends.
 */
    .globl synthetic_body, synthetic_body_end
synthetic_body:
    push    %rsi
    test    %rdi, %rdi
    jz      1f
    call    *%rdi
    movq    $0, -8(%rsp)
1:  pop     %rsi
    test    %rsi, %rsi
    jz      3f
    movl    $1, (%rsi)
2:  pause
    cmpl    $1, (%rsi)
    je      2b
3:  mov     4f(%rip), %eax
    ret
4:
synthetic_body_end:

    .section .note.GNU-stack, "", @progbits

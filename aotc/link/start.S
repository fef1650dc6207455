/*
 * What every linked module gets besides its own objects: the header, the thunk, and the calls that attach and detach
 * it. See format/linked.h. Until the link step has filled in the header, the module is an ordinary one.
 */
    .section .data.thaw.header, "awR", @progbits
    .balign 16
.Lheader:
    .zero 112

/* The link step stretches this symbol and its unwind record over the stubs, which push nothing either. */
    .section .text.thaw.thunk, "axR", @progbits
    .balign 16
    .type __thaw_stubs, @function
__thaw_stubs:
    .cfi_startproc
    jmp *__thaw_trampoline@GOTPCREL(%rip)
    .balign 8, 0xcc
    .long .Lheader - .
    .cfi_endproc
    .size __thaw_stubs, . - __thaw_stubs

.macro hook name, array, runtime_function
    .text
    .type \name, @function
\name:
    .cfi_startproc
    lea .Lheader(%rip), %rdi
    cmpq $0, (%rdi)
    je 1f
    jmp *\runtime_function@GOTPCREL(%rip)
1:  ret
    .cfi_endproc
    .size \name, . - \name

    .section .\array\().00000, "aw", @\array
    .balign 8
    .quad \name
.endm

    hook __thaw_module_init, init_array, __thaw_attach
    hook __thaw_module_fini, fini_array, __thaw_detach

/* ld.so refuses packed relocations in a module that needs libc but not its version GLIBC_ABI_DT_RELR, which linkers
 * only ask for beside some other version of libc's. Without the usual start files, there may be none. */
    .weak __cxa_finalize
    .text
    cmpq $0, __cxa_finalize@GOTPCREL(%rip) /* never runs */

/* A byte for each section that module.ld names, since linkers drop empty ones. */
.macro placeholder name, flags, type
    .section \name, "\flags", @\type
    .zero 1
.endm

    placeholder .data.thaw.anchor, awR, progbits
    placeholder .bss.thaw.anchor, awR, nobits
    placeholder .bss.thaw.vacant, awR, nobits
    placeholder .text.thaw.end, axR, progbits
    placeholder .data.thaw.store, awR, progbits
    placeholder .data.thaw.facts, awR, progbits
    placeholder .rodata.thaw.unwind, aR, progbits
    placeholder .rodata.thaw.reserve, aR, progbits

    .section .note.GNU-stack, "", @progbits

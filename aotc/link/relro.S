/*
 * What a module gets from `-z relro -z now`: pages that hold its table and nothing else, and a constructor that makes
 * them read-only. PT_GNU_RELRO would not do, since ld.so applies it after an ifunc resolver may have paged code in.
 */
.macro page_boundary name
    .section .data.thaw.\name, "awR", @progbits
    .balign 4096
.endm

    page_boundary before_table
.Ltable:

    page_boundary after_table
    .zero 1

    .text
    .type __thaw_module_relro, @function
__thaw_module_relro:
    .cfi_startproc
    lea .Ltable(%rip), %rdi
    jmp *__thaw_protect_table@GOTPCREL(%rip)
    .cfi_endproc
    .size __thaw_module_relro, . - __thaw_module_relro

/* Just after start.S's constructor. */
    .section .init_array.00001, "aw", @init_array
    .balign 8
    .quad __thaw_module_relro

    .section .note.GNU-stack, "", @progbits

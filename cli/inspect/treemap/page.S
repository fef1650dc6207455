/* The page's fixed parts, as strings. */
.macro text name, file
    .globl  \name
    .hidden \name
\name:
    .incbin "\file"
    .byte   0
.endm

    .section .rodata
    text treemap_markup, "cli/inspect/treemap/page.html"
    text treemap_script, "cli/inspect/treemap/page.js"

    .section .note.GNU-stack, "", @progbits

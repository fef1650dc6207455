/*
 * Added to the linker's script for libthaw-rt. A fault maps its neighbours only within one segment, so in a segment of
 * its own the ledger's code is resident only in a process that keeps one.
 */
SECTIONS {
    .text.ledger ALIGN(CONSTANT(MAXPAGESIZE)) : { *thaw-ledger.dir/*(.text .text.* .rodata .rodata.*) }
} INSERT AFTER .bss;

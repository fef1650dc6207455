/*
 * Added to the linker's script for libthaw-rt. A fault maps its neighbours only within one segment. So the files that
 * neither start-up nor a page-in needs get a segment of their own, which is resident only where a feature uses it.
 */
SECTIONS {
    .text.optional ALIGN(CONSTANT(MAXPAGESIZE)) : {
        *thaw-ledger.dir/*(.text .text.* .rodata .rodata.*)

        /* Scanning and freeing. */
        */evict/pacing.c.o(.text.*) */evict/reclaim.c.o(.text.*)
        */proof/interrupt.c.o(.text.*) */proof/memory_scan.c.o(.text.*) */proof/pages.c.o(.text.*)
        */proof/sieve.c.o(.text.*) */proof/uninherited.c.o(.text.*) */sys/mappings.c.o(.text.*)
        */sys/residence.c.o(.text.*) */sys/sharers.c.o(.text.*)

        /* What libthaw asks for. */
        */hosted/continuation.c.o(.text.*) */hosted/loaded_table.c.o(.text.*) */hosted/method_control.c.o(.text.*)
        */hosted/renew.c.o(.text.*)

        /* Profiles and crash logs. */
        */base/buffer.c.o(.text.*) */base/file.c.o(.text.*) */base/frame_text.c.o(.text.*)
        */format/fact_reader.c.o(.text.*) */format/profile.c.o(.text.*)
    }
} INSERT AFTER .bss;

/* Added to the linker's own script. docs/reference/format-linked.md describes the sections. */

/* The gap before the stubs is for debug/describe.c. */
SECTIONS { .thaw.stubs ALIGN(. + 1, 16) : { *(.text.thaw.thunk) *(.text.thaw.stub) } } INSERT AFTER .text;

SECTIONS {
    .thaw.header : { *(.data.thaw.header) }
    .thaw.table : { *(.data.thaw.before_table) *(.data.thaw.entry) }
    .thaw.fence : { *(.data.thaw.after_table) }
} INSERT AFTER .data;

SECTIONS { .thaw.vacant : { *(.bss.thaw.vacant) } } INSERT AFTER .bss;

/*
 * Only the bodies are final here: the link step gives the others their sizes, addresses and permissions. The gaps and
 * the placeholders' permissions are whatever makes each linker start three segments, under any option.
 * perf looks for the lines of native code too high, by the gap before the bodies, and must find no other code's there.
 */
SECTIONS {
    .thaw.bodies ALIGN(ABSOLUTE(ADDR(.thaw.vacant)) + SIZEOF(.thaw.vacant) + SIZEOF(.plt) + SIZEOF(.text),
                       CONSTANT(MAXPAGESIZE)) + CONSTANT(MAXPAGESIZE) : {
        *(.text.thaw.body.startup) *(.text.thaw.body) *(.text.thaw.end)
    }
    .thaw.store ALIGN(CONSTANT(MAXPAGESIZE)) + 2 * CONSTANT(MAXPAGESIZE) : { *(.data.thaw.store) }
    .thaw.facts : { *(.data.thaw.facts) }
    .thaw.unwind ALIGN(CONSTANT(MAXPAGESIZE)) + 2 * CONSTANT(MAXPAGESIZE) : { *(.rodata.thaw.unwind) }
    .thaw.reserve : { *(.rodata.thaw.reserve) }
    /* Under another name, so that --compress-debug-sections leaves it alone. */
    .thaw.places 0 : { *(.debug.thaw.places) }
} INSERT BEFORE .comment;

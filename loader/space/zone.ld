/*
 * Lays out a zone library: see zone.S. No linker makes a writable PT_GNU_EH_FRAME unless it is told to. The segments
 * that will have holes allow no access, so no leak checker or collector reads them from end to end.
 */
PHDRS {
    headers PT_LOAD FILEHDR PHDRS FLAGS(4);
    reserve PT_LOAD FLAGS(0);
    data PT_LOAD FLAGS(6);
    slots PT_LOAD FLAGS(0);
    dynamic PT_DYNAMIC FLAGS(6);
    unwind PT_GNU_EH_FRAME FLAGS(6);
    stack PT_GNU_STACK FLAGS(6);
}

SECTIONS {
    . = SIZEOF_HEADERS;
    .gnu.hash : { *(.gnu.hash) } :headers
    .hash : { *(.hash) }
    .dynsym : { *(.dynsym) }
    .dynstr : { *(.dynstr) }
    .thaw.frames : { KEEP(*(.thaw.frames)) }

    . = ALIGN(4096);
    .thaw.reserve : { KEEP(*(.thaw.reserve)) } :reserve
    .thaw.reserve_end ADDR(.thaw.reserve) + __thaw_zone_reserve_size - 1 : { KEEP(*(.thaw.reserve_end)) } :reserve

    /* Above the zone, a zeroed slot sorts after every PC, so the pager can give the table's pages back. */
    . = ALIGN(4096);
    .dynamic : { *(.dynamic) } :data :dynamic
    .thaw.unwind : { KEEP(*(.thaw.unwind)) } :data :unwind
    .thaw.slots : ALIGN(4096) { KEEP(*(.thaw.slots)) } :slots :unwind

    /DISCARD/ : { *(.note.*) }
}

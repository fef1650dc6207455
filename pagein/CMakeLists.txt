# All that a page-in can run. tests/pagein checks that it calls nothing outside this list.
set(THAW_PAGE_IN_SOURCES
    area.c armed_call.c bitmap.c body.c cells.c debugger.c heap.c isolated.c linked.c list.c lock.c method.c
    page_in.c policy.c reclaim.c region.c space.c store.c text.c trampoline.S unwind.c unwinders.c writer.c
    collect.c descriptors.c forked_scan.c interrupt.c loans.c mappings.c memory_scan.c pacing.c pages.c proc.c proof.c
    scan.c sieve.c stacks.c threads.c
    ../format/expand.c ../format/inflate.c ../format/record.c)
set(THAW_RUNTIME_SOURCES
    debug_tools.c idle.c lifetime.c method_control.c module.c options.c prefault.c process.c renew.c report.c service.c
    sibling.c ../format/buffer.c ../format/error.c ../format/file.c ../format/profile.c ../format/quantity.c)

add_library(thaw-freestanding OBJECT freestanding.c)
target_compile_options(thaw-freestanding PRIVATE ${THAW_FREESTANDING} -mgeneral-regs-only)

# A program that knows nothing of sanitizers loads this library, so none of it can take them.
add_library(thaw-page-in OBJECT ${THAW_PAGE_IN_SOURCES})
target_compile_options(thaw-page-in PRIVATE ${THAW_FREESTANDING} -mgeneral-regs-only)

# The library is resident in every process, so it is built for size, but for the loops that page-in spends its time in.
# Nothing unwinds code that runs with signals blocked, so only the way in needs unwind tables.
target_compile_options(thaw-page-in PRIVATE -Os -fno-asynchronous-unwind-tables -fno-unwind-tables)
set_source_files_properties(../format/inflate.c ../format/record.c bitmap.c sieve.c PROPERTIES COMPILE_OPTIONS -O2)
set_source_files_properties(armed_call.c interrupt.c lock.c space.c PROPERTIES COMPILE_OPTIONS -fasynchronous-unwind-tables)

add_library(thaw-rt SHARED ${THAW_RUNTIME_SOURCES})
target_compile_options(thaw-rt PRIVATE -fno-sanitize=all -Os)
target_link_libraries(thaw-rt PRIVATE thaw-page-in thaw-freestanding)
set(version_script ${CMAKE_CURRENT_SOURCE_DIR}/libthaw-rt.map)
target_link_options(thaw-rt PRIVATE -fno-sanitize=all LINKER:--version-script=${version_script}
    LINKER:-z,now LINKER:-z,nodelete LINKER:-z,defs LINKER:-Bsymbolic)
set_target_properties(thaw-rt PROPERTIES SOVERSION 1 LINK_DEPENDS ${version_script})

# A program that knows nothing of sanitizers loads this library, so none of it can take them.

add_library(thaw-freestanding OBJECT sys/freestanding.c)
target_compile_options(thaw-freestanding PRIVATE ${THAW_FREESTANDING} -mgeneral-regs-only)

# All that a page-in can run. tests/pagein checks that it calls nothing else.
thaw_sources_in(sources sys zone call proof evict)
list(REMOVE_ITEM sources sys/freestanding.c)
add_library(thaw-page-in OBJECT ${sources} ../format/body/expand.c ../format/body/inflate.c ../format/body/record.c)
target_compile_options(thaw-page-in PRIVATE ${THAW_FREESTANDING} -mgeneral-regs-only)

# The library is resident in every process, so it is built for size, but for the loops that it spends its time in.
# Nothing unwinds code that runs with signals blocked, so only the ways in need unwind tables.
target_compile_options(thaw-page-in PRIVATE -Os -fno-asynchronous-unwind-tables -fno-unwind-tables)
set_source_files_properties(../format/body/inflate.c ../format/body/record.c sys/bitmap.c proof/sieve.c
    PROPERTIES COMPILE_OPTIONS -O2)
set_source_files_properties(call/armed_call.c call/lock.c proof/interrupt.c zone/space.c
    PROPERTIES COMPILE_OPTIONS -fasynchronous-unwind-tables)

thaw_sources_in(sources hosted)
add_library(thaw-rt SHARED ${sources} ../base/buffer.c ../base/error.c ../base/file.c ../base/frame_text.c
    ../base/quantity.c ../format/fact_reader.c ../format/profile.c)
target_compile_options(thaw-rt PRIVATE -fno-sanitize=all -Os)
target_link_libraries(thaw-rt PRIVATE thaw-page-in thaw-freestanding)
set(version_script ${CMAKE_CURRENT_SOURCE_DIR}/libthaw-rt.map)
set(linker_script ${CMAKE_CURRENT_SOURCE_DIR}/optional.ld)
target_link_options(thaw-rt PRIVATE -fno-sanitize=all LINKER:--version-script=${version_script} LINKER:-T,${linker_script}
    LINKER:-z,now LINKER:-z,nodelete LINKER:-z,defs LINKER:-Bsymbolic)
set_target_properties(thaw-rt PROPERTIES SOVERSION 1 LINK_DEPENDS "${version_script};${linker_script}")

# libthaw-debug.so, which the runtime loads for a debugger or a profiler, and gdb loads through Thaw's script.
# Neither host knows of sanitizers, so none of it can take them, and it compiles what it needs of format/ for itself.

# All that runs under the pager's lock. tests/debug checks that it calls nothing outside this list.
add_library(thaw-debug-locked OBJECT frames.c perf.c registry.c inferior.c ../pagein/sys/text.c
    ../format/fact_reader.c ../format/body/inflate.c)
target_compile_options(thaw-debug-locked PRIVATE ${THAW_FREESTANDING})

# The ledger is part of libthaw-rt: a process may ask for core files where it cannot load a library.
add_library(thaw-ledger OBJECT frames.c inferior.c ledger.c registry.c)
target_compile_options(thaw-ledger PRIVATE ${THAW_FREESTANDING} -Os -fno-asynchronous-unwind-tables -fno-unwind-tables)
add_library(thaw-ledger-offer OBJECT in_runtime.c)
target_compile_options(thaw-ledger-offer PRIVATE ${THAW_FREESTANDING})
target_link_libraries(thaw-rt PRIVATE thaw-ledger thaw-ledger-offer)

set(describing describe.c dwarf_file.c parcels.c symbol_file.c)
add_library(thaw-debug MODULE ${describing} in_gdb.c in_process.c
    ../base/buffer.c ../base/error.c ../format/body/expand.c ../format/image.c ../format/body/record.c
    ../format/dwarf_moves.c)
target_compile_options(thaw-debug PRIVATE -fno-sanitize=all -Os)
target_link_libraries(thaw-debug PRIVATE thaw-debug-locked thaw-freestanding thaw-private-zlib)
target_link_options(thaw-debug PRIVATE -fno-sanitize=all LINKER:-z,now LINKER:-z,defs)
set_target_properties(thaw-debug PROPERTIES SUFFIX .so.1)
add_dependencies(thaw-rt thaw-debug)

# The same, for `thaw symbolize`.
add_library(thaw-describe STATIC ${describing} frames.c inferior.c)
target_link_libraries(thaw-describe PUBLIC thaw-format)

configure_file(thaw_gdb.py ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/thaw-gdb.py COPYONLY)

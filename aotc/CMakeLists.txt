add_compile_definitions(THAW_CLANG="${THAW_LLVM_BINDIR}/clang")

# What the drivers share with the compiler. It needs no LLVM.
set(driver_sources flags.c describe/borrowed_debug_info.c describe/front_end.c describe/headers.c
    describe/layouts.c)
add_library(thaw-command STATIC ${driver_sources})
target_link_libraries(thaw-command PUBLIC thaw-format)

thaw_sources_in(sources . ir describe embed emit)
list(REMOVE_ITEM sources main.c ${driver_sources})
add_library(thaw-aotc STATIC ${sources})
target_link_libraries(thaw-aotc PUBLIC thaw-command thaw-llvm)

add_executable(thaw-compile main.c)
target_link_libraries(thaw-compile PRIVATE thaw-allocator thaw-aotc)

add_subdirectory(cc)
add_subdirectory(link)

add_library(thaw-remote OBJECT show.c)

thaw_sources_in(sources inspect inspect/treemap run)
add_executable(thaw-cli main.c ${sources})
set_target_properties(thaw-cli PROPERTIES OUTPUT_NAME thaw)
target_compile_definitions(thaw-cli PRIVATE THAW_LLVM_MAJOR=${THAW_LLVM_MAJOR})
target_link_libraries(thaw-cli PRIVATE thaw thaw-remote thaw-format)
# The loader adds a program's symbols to this hash table. Code that runs after that must have been bound before.
target_link_options(thaw-cli PRIVATE LINKER:--hash-style=gnu)
set_source_files_properties(run/program.c run/run.c PROPERTIES COMPILE_OPTIONS -fno-plt)
# It needs tail calls too.
set_source_files_properties(run/origin.c PROPERTIES COMPILE_OPTIONS "-fno-plt;-O2")
set(treemap ${CMAKE_CURRENT_SOURCE_DIR}/inspect/treemap)
set_source_files_properties(inspect/treemap/page.S PROPERTIES
    OBJECT_DEPENDS "${treemap}/page.html;${treemap}/page.js")

find_library(THAW_NCURSES ncursesw REQUIRED)
find_library(THAW_TERMINFO NAMES tinfo ncursesw REQUIRED)
add_executable(thaw-top)
target_link_libraries(thaw-top PRIVATE thaw-remote thaw-format ${THAW_NCURSES} ${THAW_TERMINFO})
add_subdirectory(remote)

find_library(THAW_LIBDW dw REQUIRED)
thaw_sources_in(sources symbolize)
add_executable(thaw-symbolize ${sources} show.c)
target_link_libraries(thaw-symbolize PRIVATE thaw-describe ${THAW_LIBDW})

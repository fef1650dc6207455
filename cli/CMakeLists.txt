add_library(thaw-remote OBJECT remote.c show.c)

add_executable(thaw-cli census.c inspect.c main.c patch.c program.c run.c saving.c trace.c treemap.c treemap/page.S trim.c)
set_target_properties(thaw-cli PROPERTIES OUTPUT_NAME thaw)
target_compile_definitions(thaw-cli PRIVATE THAW_LLVM_MAJOR=${THAW_LLVM_MAJOR})
target_link_libraries(thaw-cli PRIVATE thaw thaw-remote thaw-format)
# The loader adds a program's symbols to this hash table. Code that runs after that must have been bound before.
target_link_options(thaw-cli PRIVATE LINKER:--hash-style=gnu)
set_source_files_properties(program.c run.c PROPERTIES COMPILE_OPTIONS -fno-plt)
set_source_files_properties(treemap/page.S PROPERTIES
    OBJECT_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/treemap/page.html;${CMAKE_CURRENT_SOURCE_DIR}/treemap/page.js")

find_library(THAW_NCURSES ncursesw REQUIRED)
find_library(THAW_TERMINFO NAMES tinfo ncursesw REQUIRED)
add_executable(thaw-top screen.c top.c watch.c)
target_link_libraries(thaw-top PRIVATE thaw-remote thaw-format ${THAW_NCURSES} ${THAW_TERMINFO})

# Code that page-in runs: no libc, no thread-local data, no sanitizer.
set(THAW_FREESTANDING -ffreestanding -fno-stack-protector -fno-sanitize=all -U_FORTIFY_SOURCE)
set(THAW_FREESTANDING ${THAW_FREESTANDING} PARENT_SCOPE)
set(freestanding_sources record.c compress.c expand.c inflate.c quantity.c)
set_source_files_properties(${freestanding_sources} PROPERTIES COMPILE_OPTIONS "${THAW_FREESTANDING}")

# Every source in the folder: the linker takes from the archive only what a program uses.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(thaw-format STATIC ${sources})
target_link_libraries(thaw-format PUBLIC thaw-libelf thaw-private-zlib)

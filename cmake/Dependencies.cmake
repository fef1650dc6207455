# Finds what Thaw is built from. Sets THAW_LLVM_MAJOR and THAW_LLVM_BINDIR, and defines the targets thaw-llvm,
# thaw-libelf, thaw-private-zlib and thaw-allocator.

find_program(THAW_LLVM_CONFIG NAMES llvm-config-22 llvm-config-21 llvm-config-20 llvm-config-19 llvm-config
    DOC "llvm-config of the LLVM to build with (19 to 22)")
if(NOT THAW_LLVM_CONFIG)
    message(FATAL_ERROR "No LLVM found. Install clang-19 and llvm-19-dev, or set THAW_LLVM_CONFIG.")
endif()

function(thaw_ask_llvm variable)
    execute_process(COMMAND ${THAW_LLVM_CONFIG} ${ARGN} OUTPUT_VARIABLE answer OUTPUT_STRIP_TRAILING_WHITESPACE
        COMMAND_ERROR_IS_FATAL ANY)
    set(${variable} ${answer} PARENT_SCOPE)
endfunction()

thaw_ask_llvm(llvm_version --version)
thaw_ask_llvm(llvm_includedir --includedir)
thaw_ask_llvm(llvm_library --link-shared --libfiles)
thaw_ask_llvm(THAW_LLVM_BINDIR --bindir)
string(REGEX MATCH "^[0-9]+" THAW_LLVM_MAJOR ${llvm_version})
if(THAW_LLVM_MAJOR LESS 19 OR THAW_LLVM_MAJOR GREATER 22)
    message(FATAL_ERROR "${THAW_LLVM_CONFIG} is LLVM ${llvm_version}, and Thaw needs 19 to 22. "
        "Install clang-19 and llvm-19-dev, or set THAW_LLVM_CONFIG.")
endif()
if(NOT EXISTS ${THAW_LLVM_BINDIR}/clang OR NOT EXISTS ${llvm_includedir}/llvm-c/Core.h)
    message(FATAL_ERROR "LLVM ${THAW_LLVM_MAJOR} lacks clang or its headers. "
        "Install clang-${THAW_LLVM_MAJOR} and llvm-${THAW_LLVM_MAJOR}-dev, or set THAW_LLVM_CONFIG.")
endif()
set(THAW_LLVM_VERSION ${llvm_version})
message(STATUS "Using LLVM ${llvm_version}")

add_library(thaw-llvm INTERFACE)
target_include_directories(thaw-llvm SYSTEM INTERFACE ${llvm_includedir})
target_link_libraries(thaw-llvm INTERFACE ${llvm_library})

# LLVM's profiles name functions by their MD5.
find_library(THAW_LIBMD md REQUIRED)

find_library(THAW_LIBELF elf REQUIRED)
add_library(thaw-libelf INTERFACE)
target_link_libraries(thaw-libelf INTERFACE ${THAW_LIBELF})

# Eviction compresses where nothing that a program could define may be called, so zlib is linked in and hidden.
find_library(THAW_STATIC_ZLIB libz.a REQUIRED)
add_library(thaw-private-zlib INTERFACE)
target_link_libraries(thaw-private-zlib INTERFACE ${THAW_STATIC_ZLIB})
target_link_options(thaw-private-zlib INTERFACE LINKER:--exclude-libs,libz.a)

# A sixth of a small compile goes to malloc() and free(). Thaw works without this, a tenth more slowly.
find_library(THAW_MIMALLOC mimalloc)
add_library(thaw-allocator INTERFACE)
if(THAW_MIMALLOC AND NOT THAW_SANITIZE)
    target_link_libraries(thaw-allocator INTERFACE ${THAW_MIMALLOC})
endif()

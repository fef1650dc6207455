cmake_minimum_required(VERSION 3.22)
project(thaw VERSION 0.1.0 LANGUAGES C ASM DESCRIPTION "A hybrid AOT and JIT toolchain that evicts cold code")

option(THAW_TESTS "Build the tests, examples and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(THAW_INSTALL "Add the rules that install and package Thaw" ${PROJECT_IS_TOP_LEVEL})
option(THAW_WERROR "Treat warnings as errors" OFF)
option(THAW_SANITIZE "Use AddressSanitizer and UBSan on all code that can take them" OFF)
option(THAW_FUZZ "Build the libFuzzer targets; needs clang and THAW_SANITIZE" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_C_STANDARD 17)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

add_compile_definitions(_GNU_SOURCE THAW_VERSION_STRING="${PROJECT_VERSION}")
# Assertions guard against our own bugs, and stay on in every build type.
add_compile_options(-Wall -Wextra -UNDEBUG -ffunction-sections -fdata-sections $<$<BOOL:${THAW_WERROR}>:-Werror>)
# Assertions name their file, which must not give away where it was built.
add_compile_options("-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=")
# A project that fetches Thaw may have no build type.
add_compile_options($<$<CONFIG:>:-O2>)
add_link_options(LINKER:--gc-sections LINKER:--as-needed LINKER:-z,noexecstack)
include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
if(THAW_SANITIZE)
    add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
    add_link_options(-fsanitize=address,undefined)
endif()
if(THAW_FUZZ)
    add_compile_options($<$<COMPILE_LANGUAGE:C>:-fsanitize=fuzzer-no-link>)
endif()

include(cmake/Dependencies.cmake)

# For code that page-in runs: no libc, no thread-local data, no sanitizer.
set(THAW_FREESTANDING -ffreestanding -fno-stack-protector -fno-sanitize=all -U_FORTIFY_SOURCE)

# thaw_sources_in(VARIABLE FOLDER...): a file's folder says where it runs, so no list of files has to.
function(thaw_sources_in variable)
    list(TRANSFORM ARGN APPEND "/*.[cS]")
    file(GLOB sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS ${ARGN})
    set(${variable} ${sources} PARENT_SCOPE)
endfunction()

foreach(folder base format pagein aotc jit loader debug control cli orc)
    add_subdirectory(${folder})
endforeach()

include(cmake/Targets.cmake)
if(THAW_INSTALL)
    add_subdirectory(packaging)
endif()

if(THAW_TESTS)
    enable_testing()
    add_subdirectory(examples)
    add_subdirectory(tests)
endif()

add_compile_definitions(SEEDS="${PROJECT_BINARY_DIR}/seeds")
include_directories(SYSTEM $<TARGET_PROPERTY:thaw-llvm,INTERFACE_INCLUDE_DIRECTORIES>)

# Only the `fuzzers` preset, which scripts/fuzz uses, links these. Other builds compile them, to keep them in step.
if(NOT THAW_FUZZ)
    file(GLOB sources CONFIGURE_DEPENDS *.c)
    add_library(fuzz-unlinked OBJECT ${sources})
    return()
endif()

# The product builds these without sanitizers, for page-in's sake.
set(format ${PROJECT_SOURCE_DIR}/format)
add_library(fuzz-parts OBJECT
    ${format}/body/compress.c ${format}/body/expand.c ${format}/body/inflate.c ${PROJECT_SOURCE_DIR}/base/quantity.c ${format}/body/record.c
    ${format}/fact_reader.c)
add_custom_target(fuzzers)

# thaw_fuzzer(NAME [SOURCES FILE...] [LIBRARIES TARGET...]): builds fuzz_NAME.c into fuzz-NAME.
function(thaw_fuzzer name)
    cmake_parse_arguments(PARSE_ARGV 1 extra "" "" "SOURCES;LIBRARIES")
    add_executable(fuzz-${name} fuzz_${name}.c ${extra_SOURCES})
    target_link_libraries(fuzz-${name} PRIVATE fuzz-parts ${extra_LIBRARIES} thaw-format)
    target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
    add_dependencies(fuzzers fuzz-${name})
endfunction()

thaw_fuzzer(archive SOURCES load.c mutator.c LIBRARIES thaw)
thaw_fuzzer(cache SOURCES ${PROJECT_SOURCE_DIR}/jit/protocol/cache.c)
target_compile_definitions(fuzz-cache PRIVATE THAW_LLVM_VERSION="${THAW_LLVM_VERSION}")
thaw_fuzzer(control)
thaw_fuzzer(dwarf SOURCES mutator.c ${PROJECT_SOURCE_DIR}/debug/dwarf_file.c)
thaw_fuzzer(inflate)
thaw_fuzzer(module SOURCES mutator.c ${PROJECT_SOURCE_DIR}/cli/inspect/census.c LIBRARIES thaw-link)
thaw_fuzzer(object SOURCES load.c mutator.c LIBRARIES thaw)
thaw_fuzzer(patch SOURCES mutator.c LIBRARIES thaw)
thaw_fuzzer(profile)
thaw_fuzzer(protocol SOURCES ${PROJECT_SOURCE_DIR}/jit/protocol/messages.c ${PROJECT_SOURCE_DIR}/jit/helper/request.c
    ${PROJECT_SOURCE_DIR}/jit/helper/task.c LIBRARIES thaw-command)
thaw_fuzzer(quantity)
thaw_fuzzer(record)
thaw_fuzzer(words SOURCES ${PROJECT_SOURCE_DIR}/loader/input/linker_script.c LIBRARIES thaw-command)

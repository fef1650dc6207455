add_compile_definitions(THAW_LLVM_VERSION="${THAW_LLVM_VERSION}")

# The half that is linked into libthaw.
thaw_sources_in(sources protocol host host/tiers)
add_library(thaw-jit-client OBJECT ${sources})
target_compile_definitions(thaw-jit-client PRIVATE
    THAW_HELPER_PATH="../bin/thaw-jit" THAW_STARTER_PATH="thaw/thaw-starter")

thaw_sources_in(sources compile)
add_library(thaw-recompile STATIC ${sources})
target_link_libraries(thaw-recompile PUBLIC thaw-aotc ${THAW_LIBMD})

thaw_sources_in(sources codegen)
add_library(thaw-codegen STATIC ${sources})
target_link_libraries(thaw-codegen PUBLIC thaw-recompile)
# Its assertions name their file, which must not give away where it was built.
target_compile_options(thaw-codegen PRIVATE "-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=")

thaw_sources_in(sources protocol helper object)
list(REMOVE_ITEM sources helper/starter.c)
add_executable(thaw-jit ${sources})
target_link_libraries(thaw-jit PRIVATE thaw-allocator thaw-codegen)

add_executable(thaw-starter helper/starter.c)
set_target_properties(thaw-starter PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/thaw)
add_dependencies(thaw-jit thaw-starter)

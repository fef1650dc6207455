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

thaw_sources_in(sources protocol helper object)
list(REMOVE_ITEM sources helper/observer.c helper/relay_lines.c helper/starter.c)
add_executable(thaw-jit ${sources})
target_link_libraries(thaw-jit PRIVATE thaw-allocator thaw-codegen)
target_compile_definitions(thaw-jit PRIVATE THAW_OBSERVER_PATH="lib/thaw/libthaw-observer.so")

add_executable(thaw-starter helper/relay_lines.c helper/starter.c)
set_target_properties(thaw-starter PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/thaw)

# It runs inside clang, which has no sanitizer's runtime.
add_library(thaw-observer MODULE helper/observer.c protocol/manifest.c)
target_compile_options(thaw-observer PRIVATE -fno-sanitize=all)
target_link_options(thaw-observer PRIVATE -fno-sanitize=all)
set_target_properties(thaw-observer PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/thaw)
install(TARGETS thaw-observer DESTINATION lib/thaw COMPONENT toolchain)

add_dependencies(thaw-jit thaw-starter thaw-observer)

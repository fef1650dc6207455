# The half that is linked into libthaw.
add_library(thaw-jit-client OBJECT client.c pool.c protocol.c spawn.c)
target_compile_definitions(thaw-jit-client PRIVATE THAW_HELPER_PATH="../bin/thaw-jit")

add_executable(thaw-jit helper.c protocol.c)
target_link_libraries(thaw-jit PRIVATE thaw-allocator thaw-aotc thaw-format thaw-llvm)

# The half that is linked into libthaw.
add_library(thaw-jit-client OBJECT client.c pool.c protocol.c spawn.c)
target_compile_definitions(thaw-jit-client PRIVATE THAW_HELPER_PATH="../bin/thaw-jit")

add_executable(thaw-jit helper.c protocol.c)
target_link_libraries(thaw-jit PRIVATE thaw-aotc thaw-format thaw-llvm)

# A sixth of a small compile goes to malloc() and free(). Thaw works without this, a tenth more slowly.
find_library(THAW_MIMALLOC mimalloc)
if(THAW_MIMALLOC AND NOT THAW_SANITIZE)
    target_link_libraries(thaw-jit PRIVATE ${THAW_MIMALLOC})
endif()

add_compile_definitions(THAW_LLVM_VERSION="${THAW_LLVM_VERSION}")

# The half that is linked into libthaw.
add_library(thaw-jit-client OBJECT cache.c client.c pool.c protocol.c rights.c settings.c spawn.c
    tiers/extras.c tiers/index.c tiers/launch.c
    tiers/courier.c tiers/install.c tiers/lock.c tiers/policy.c tiers/probe.c tiers/runtime.c tiers/units.c)
target_compile_definitions(thaw-jit-client PRIVATE THAW_HELPER_PATH="../bin/thaw-jit" THAW_STARTER_PATH="thaw/thaw-starter")

add_executable(thaw-jit cache.c helper.c protocol.c request.c tiers/confine.c tiers/errand.c tiers/scout.c tiers/worker.c)
target_link_libraries(thaw-jit PRIVATE thaw-allocator thaw-recompile thaw-aotc thaw-format thaw-llvm)

add_executable(thaw-starter tiers/starter.c)
set_target_properties(thaw-starter PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/thaw)
add_dependencies(thaw-jit thaw-starter)

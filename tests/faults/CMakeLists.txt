# A sanitizer's allocator cannot be stood in front of.
if(THAW_SANITIZE)
    return()
endif()

add_library(failing-malloc MODULE failing_malloc.c)
set_target_properties(failing-malloc PROPERTIES C_VISIBILITY_PRESET default)
add_executable(faults-host host.c)
target_link_libraries(faults-host PRIVATE thaw)
thaw_script_tests()

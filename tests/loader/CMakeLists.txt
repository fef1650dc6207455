foreach(name modules lifetime replacement instrumentation cells)
    thaw_unit_test(test_${name}.c thaw)
    add_dependencies(test-loader-${name} thaw-jit)
endforeach()

add_executable(dump-loaded dump_loaded.c)
target_link_libraries(dump-loaded PRIVATE thaw)

thaw_script_tests()

thaw_unit_test(test_helper.c thaw)
target_compile_definitions(test-jit-helper PRIVATE HELPER="$<TARGET_FILE:thaw-jit>")
add_dependencies(test-jit-helper thaw-jit)

foreach(name compiling runtimes)
    thaw_unit_test(test_${name}.c thaw)
    add_dependencies(test-jit-${name} thaw-jit)
endforeach()

thaw_script_tests()

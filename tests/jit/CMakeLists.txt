thaw_unit_test(test_helper.c thaw)
target_compile_definitions(test-jit-helper PRIVATE HELPER="$<TARGET_FILE:thaw-jit>")
add_dependencies(test-jit-helper thaw-jit)

thaw_script_tests()

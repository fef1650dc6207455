add_executable(test-codegen-generate generate.c)
target_link_libraries(test-codegen-generate PRIVATE thaw-allocator thaw-codegen)
thaw_unit_test(test_encoding.c thaw-codegen)
thaw_script_tests()

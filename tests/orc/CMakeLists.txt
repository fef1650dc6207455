# libthaw-orc comes before libLLVM, and so takes ORC's place.
thaw_unit_test(test_api.c thaw-orc thaw-llvm)
thaw_unit_test(test_thaw.c thaw-orc thaw thaw-llvm)
add_dependencies(test-orc-api thaw-jit)
add_dependencies(test-orc-thaw thaw-jit)

thaw_script_tests()

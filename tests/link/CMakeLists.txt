thaw_unit_test(test_condensing.c thaw-format)
thaw_unit_test(test_dictionary.c thaw-format)
thaw_unit_test(test_profile.c thaw-format)
thaw_script_tests()

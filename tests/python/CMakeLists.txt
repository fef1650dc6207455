thaw_script_tests()

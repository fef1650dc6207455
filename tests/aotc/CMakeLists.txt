thaw_unit_test(test_command.c thaw-command)
thaw_unit_test(test_facts.c thaw-aotc)
thaw_unit_test(test_unit.c thaw-format)
thaw_script_tests()

thaw_script_tests()

add_test(NAME programs.zlib COMMAND ${PROJECT_SOURCE_DIR}/scripts/test-corpus --bin ${PROJECT_BINARY_DIR}/bin zlib)
set_tests_properties(programs.zlib PROPERTIES LABELS end-to-end TIMEOUT 900)

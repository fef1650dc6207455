thaw_script_tests()

add_test(NAME debug.self_contained COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-self-contained
    $<TARGET_OBJECTS:thaw-freestanding> $<TARGET_OBJECTS:thaw-debug-locked>
    $<FILTER:$<TARGET_OBJECTS:thaw-ledger>,INCLUDE,/ledger.c.o$> COMMAND_EXPAND_LISTS)
set_tests_properties(debug.self_contained PROPERTIES LABELS unit)

foreach(name modules lifetime replacement instrumentation cells churn sharing stale_words)
    thaw_unit_test(test_${name}.c thaw)
    add_dependencies(test-loader-${name} thaw-jit)
endforeach()

foreach(name version joiner)
    add_custom_command(OUTPUT ${name}.o DEPENDS churn/${name}.c thaw-compile
        COMMAND thaw-compile -O2 ${CMAKE_CURRENT_SOURCE_DIR}/churn/${name}.c -o ${name}.o)
endforeach()
add_custom_target(churn-objects DEPENDS version.o joiner.o)
add_dependencies(test-loader-churn churn-objects)
target_compile_definitions(test-loader-churn PRIVATE OBJECTS="${CMAKE_CURRENT_BINARY_DIR}")

add_executable(dump-loaded dump_loaded.c)
target_link_libraries(dump-loaded PRIVATE thaw)

thaw_script_tests()

# They see the public header alone, and stay out of bin/.
set_property(DIRECTORY PROPERTY INCLUDE_DIRECTORIES "")
unset(CMAKE_RUNTIME_OUTPUT_DIRECTORY)

function(thaw_example name)
    add_executable(example-${name} ${ARGN})
    set_target_properties(example-${name} PROPERTIES OUTPUT_NAME ${name})
    target_link_libraries(example-${name} PRIVATE thaw)
    add_dependencies(example-${name} thaw-jit)
endfunction()

thaw_example(first first.c)
thaw_example(queries queries.c)
thaw_example(tinyvm vm/classes.c vm/compiler.c vm/heap.c vm/interpreter.c vm/main.c)

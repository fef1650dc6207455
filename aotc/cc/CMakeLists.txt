add_library(thaw-driver STATIC plan.c steps.c)
target_link_libraries(thaw-driver PUBLIC thaw-command)

function(thaw_driver target name clang)
    add_executable(${target} main.c)
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name})
    target_compile_definitions(${target} PRIVATE DRIVER_NAME="${name}" DRIVER_CLANG="${THAW_LLVM_BINDIR}/${clang}")
    target_link_libraries(${target} PRIVATE thaw-driver)
    add_dependencies(${target} thaw-compile thaw-ld)
endfunction()

thaw_driver(thaw-cc thaw-cc clang)
thaw_driver(thaw-cxx thaw-c++ clang++)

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

# CMake takes "thaw-" for a cross compiler's prefix, and with -flto it wants LLVM's archiver under that prefix.
file(MAKE_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
foreach(tool llvm-ar llvm-ranlib)
    file(CREATE_LINK ${THAW_LLVM_BINDIR}/${tool} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/thaw-${tool} SYMBOLIC)
endforeach()

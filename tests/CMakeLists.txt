find_library(THAW_CMOCKA cmocka REQUIRED)
find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)

# Test programs stay out of bin/, which holds the product alone.
unset(CMAKE_RUNTIME_OUTPUT_DIRECTORY)
unset(CMAKE_LIBRARY_OUTPUT_DIRECTORY)

configure_file(CTestCustom.cmake ${PROJECT_BINARY_DIR} COPYONLY)
set(THAW_TEST_RUNNER Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/runner.py)

# thaw_unit_test(test_NAME.c LIBRARY...): a cmocka program, run as FOLDER.NAME.
function(thaw_unit_test source)
    cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME folder)
    string(REGEX REPLACE "^test_|\\.c$" "" name ${source})
    add_executable(test-${folder}-${name} ${source})
    target_link_libraries(test-${folder}-${name} PRIVATE ${ARGN} ${THAW_CMOCKA})
    add_test(NAME ${folder}.${name} COMMAND ${THAW_TEST_RUNNER} $<TARGET_FILE:test-${folder}-${name}>)
    set_tests_properties(${folder}.${name} PROPERTIES LABELS unit TIMEOUT 300 SKIP_RETURN_CODE 77
        ENVIRONMENT THAW_CACHE=off)
endfunction()

# Each test_NAME.py of the current folder: end-to-end tests built on harness.py, run as FOLDER.NAME.
function(thaw_script_tests)
    cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME folder)
    file(GLOB scripts CONFIGURE_DEPENDS test_*.py)
    foreach(script ${scripts})
        cmake_path(GET script STEM stem)
        string(REGEX REPLACE "^test_" "${folder}." name ${stem})
        add_test(NAME ${name} COMMAND ${THAW_TEST_RUNNER} ${script} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
        set_tests_properties(${name} PROPERTIES LABELS end-to-end TIMEOUT 900 SKIP_RETURN_CODE 77 ENVIRONMENT
            "THAW_CACHE=off;PYTHONPATH=${PROJECT_SOURCE_DIR}/tests;BUILD_DIR=${PROJECT_BINARY_DIR};LLVM_BINDIR=${THAW_LLVM_BINDIR}")
    endforeach()
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite ${suites})
    cmake_path(GET suite PARENT_PATH folder)
    add_subdirectory(${folder})
endforeach()

# A project outside Thaw's checkout. It fetches Thaw if it is given a repository, and otherwise finds it installed.
cmake_minimum_required(VERSION 3.22)
project(consumer C)

if(REPOSITORY)
    include(FetchContent)
    FetchContent_Declare(thaw GIT_REPOSITORY ${REPOSITORY} GIT_TAG main)
    FetchContent_MakeAvailable(thaw)
else()
    find_package(thaw 0.1 REQUIRED)
endif()

add_executable(host host.c)
target_link_libraries(host PRIVATE thaw::thaw)

set(plugin ${CMAKE_CURRENT_SOURCE_DIR}/plugin.c)
add_custom_command(OUTPUT plugin.o COMMAND thaw::cli compile -O2 ${plugin} -o plugin.o DEPENDS ${plugin} VERBATIM)
add_custom_command(OUTPUT linked COMMAND thaw::cc -O2 ${plugin} -o linked DEPENDS ${plugin} VERBATIM)
add_custom_target(compiled ALL DEPENDS plugin.o linked)

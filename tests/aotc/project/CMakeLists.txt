cmake_minimum_required(VERSION 3.22)
project(sample C CXX)

add_library(twice SHARED twice.c)
add_executable(program main.cpp)
target_link_libraries(program PRIVATE twice)
set_target_properties(program PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
install(TARGETS program twice LIBRARY DESTINATION lib)

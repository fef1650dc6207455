# Installing. Programs and libraries find each other by relative paths, so bin/ and lib/ are fixed and the tree can move.
# The component "runtime" needs no LLVM; "toolchain" adds all that compiles, and what a host is built with.

set_target_properties(thaw-cli thaw thaw-orc PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
set_target_properties(thaw-compile thaw-jit PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
# The build tree has the same layout. CMake would pad its run paths with colons, which name the working folder.
set_target_properties(thaw-cli thaw thaw-orc thaw-compile thaw-jit PROPERTIES BUILD_WITH_INSTALL_RPATH ON)

install(TARGETS thaw-cli thaw thaw-rt EXPORT thaw
    RUNTIME DESTINATION bin COMPONENT runtime
    LIBRARY DESTINATION lib COMPONENT runtime NAMELINK_COMPONENT toolchain
    INCLUDES DESTINATION include)
install(TARGETS thaw-pack thaw-symbolize thaw-top thaw-debug
    RUNTIME DESTINATION bin COMPONENT runtime
    LIBRARY DESTINATION lib COMPONENT runtime)
install(TARGETS thaw-cc thaw-cxx EXPORT thaw DESTINATION bin COMPONENT toolchain)
install(TARGETS thaw-orc EXPORT thaw DESTINATION lib COMPONENT toolchain)
install(TARGETS thaw-compile thaw-jit thaw-ld DESTINATION bin COMPONENT toolchain)
install(FILES ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/thaw-llvm-ar ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/thaw-llvm-ranlib
    DESTINATION bin COMPONENT toolchain)

set(support ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/thaw)
install(FILES ${support}/libthaw-rt.so.1 DESTINATION lib/thaw COMPONENT runtime)
install(FILES ${support}/module.ld ${support}/start.o ${support}/relro.o DESTINATION lib/thaw COMPONENT toolchain)
install(TARGETS thaw-starter DESTINATION lib/thaw COMPONENT toolchain)
install(DIRECTORY ../include/ DESTINATION include COMPONENT toolchain)

# gdb loads the second copy by itself when the prefix is /usr.
install(FILES ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/thaw-gdb.py DESTINATION lib COMPONENT runtime)
install(FILES ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/thaw-gdb.py DESTINATION share/gdb/auto-load/usr/lib
    RENAME libthaw-rt.so.1-gdb.py COMPONENT runtime)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(thaw-config-version.cmake COMPATIBILITY SameMajorVersion)
configure_file(thaw.pc.in thaw.pc @ONLY)
install(EXPORT thaw NAMESPACE thaw:: FILE thaw-targets.cmake DESTINATION lib/cmake/thaw COMPONENT toolchain)
install(FILES thaw-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/thaw-config-version.cmake DESTINATION lib/cmake/thaw
    COMPONENT toolchain)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/thaw.pc DESTINATION lib/pkgconfig COMPONENT toolchain)

set(pages ${CMAKE_CURRENT_BINARY_DIR}/man1)
add_custom_command(OUTPUT ${pages}/thaw.1 DEPENDS write-man-pages thaw-cli thaw-compile thaw-pack thaw-symbolize thaw-top
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/write-man-pages $<TARGET_FILE:thaw-cli> ${pages} VERBATIM)
add_custom_target(thaw-man-pages ALL DEPENDS ${pages}/thaw.1)
install(DIRECTORY ${pages} DESTINATION share/man COMPONENT runtime)
install(FILES thaw-cc.1 DESTINATION share/man/man1 COMPONENT toolchain)
install(FILES thaw-cc.1 RENAME thaw-c++.1 DESTINATION share/man/man1 COMPONENT toolchain)
install(FILES completion.bash RENAME thaw DESTINATION share/bash-completion/completions COMPONENT runtime)
install(DIRECTORY ../docs/ DESTINATION share/doc/thaw-toolchain COMPONENT toolchain)
foreach(component runtime toolchain)
    install(FILES ../LICENSE RENAME copyright DESTINATION share/doc/thaw-${component} COMPONENT ${component})
endforeach()

if(PROJECT_IS_TOP_LEVEL)
    include(Debian.cmake)
endif()

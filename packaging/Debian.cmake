# `cpack` makes a Debian package of each component.

set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The Thaw authors")
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# From these, dpkg-shlibdeps learns which package a module depends on.
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
# libthaw-orc needs libthaw, which is in the other package.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})

set(CPACK_DEBIAN_RUNTIME_PACKAGE_SECTION libs)
set(CPACK_DEBIAN_RUNTIME_PACKAGE_SUGGESTS thaw-toolchain)
set(CPACK_DEBIAN_RUNTIME_DESCRIPTION "Runs, packs and inspects code that Thaw has compiled. It needs no LLVM.")
set(CPACK_DEBIAN_RUNTIME_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_SOURCE_DIR}/triggers)

set(CPACK_DEBIAN_TOOLCHAIN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_TOOLCHAIN_PACKAGE_DEPENDS
    "thaw-runtime (= ${PROJECT_VERSION}), clang-${THAW_LLVM_MAJOR}, llvm-${THAW_LLVM_MAJOR}, binutils")
set(CPACK_DEBIAN_TOOLCHAIN_DESCRIPTION "thaw-cc, thaw-c++, thaw compile, the JIT's helper and the files to build hosts.")

include(CPack)

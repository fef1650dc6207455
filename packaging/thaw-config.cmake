# find_package(thaw) defines the library thaw::thaw, and the programs thaw::cli, thaw::cc and thaw::cxx.
include("${CMAKE_CURRENT_LIST_DIR}/thaw-targets.cmake")

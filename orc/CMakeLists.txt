thaw_sources_in(sources .)
add_library(thaw-orc SHARED ${sources})
set_target_properties(thaw-orc PROPERTIES SOVERSION 1 C_VISIBILITY_PRESET default EXPORT_NAME orc
    LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# It takes LLVM's headers alone, and finds the host's own library at run time.
target_include_directories(thaw-orc SYSTEM PRIVATE $<TARGET_PROPERTY:thaw-llvm,INTERFACE_INCLUDE_DIRECTORIES>)
# Its entry points call each other, and such a call must never reach the real ORC.
target_link_options(thaw-orc PRIVATE LINKER:-Bsymbolic LINKER:-z,defs LINKER:-z,nodelete
    "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
target_link_libraries(thaw-orc PRIVATE thaw thaw-base thaw-libelf)

function(add_zone_library name)
    add_library(${name} MODULE space/zone.S)
    set_target_properties(${name} PROPERTIES LINKER_LANGUAGE C LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/space/zone.ld)
    set_property(TARGET ${name} PROPERTY LINK_OPTIONS -nostdlib LINKER:--build-id=none LINKER:--no-eh-frame-hdr
        LINKER:-z,norelro LINKER:--no-as-needed "LINKER:-T,${CMAKE_CURRENT_SOURCE_DIR}/space/zone.ld")
    # It needs libc only so that dlsym(RTLD_NEXT) from loaded code finds it.
    target_link_libraries(${name} PRIVATE -l:libc.so.6)
    target_compile_definitions(${name} PRIVATE ${ARGN})
    install(TARGETS ${name} LIBRARY DESTINATION lib COMPONENT runtime)
    add_dependencies(thaw ${name})
endfunction()

thaw_sources_in(sources . api input link runtime module method join program space)
list(REMOVE_ITEM sources space/zone.S)
add_library(thaw SHARED ${sources} ../pagein/hosted/core_limit.c)
# AddressSanitizer sets a limit before its own memory is ready.
set_source_files_properties(../pagein/hosted/core_limit.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
set_target_properties(thaw PROPERTIES SOVERSION 1
    LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/thaw.map)
target_include_directories(thaw INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
# Loaded code calls into it, so it is never unloaded. Page-in calls into it, so it is bound at once.
target_link_options(thaw PRIVATE LINKER:-z,nodelete LINKER:-z,now LINKER:-z,relro
    "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/thaw.map")
target_link_libraries(thaw PRIVATE thaw-jit-client thaw-rt thaw-freestanding thaw-format)

# space/space.c has the same list.
add_zone_library(thaw-zone ZONE_SHIFT=0)
add_zone_library(thaw-zone-1g ZONE_SHIFT=1)
add_zone_library(thaw-zone-256m ZONE_SHIFT=3)
add_zone_library(thaw-zone-64m ZONE_SHIFT=5)
add_zone_library(thaw-zone-16m ZONE_SHIFT=7)
add_zone_library(thaw-zone-2m ZONE_SHIFT=10)
add_zone_library(thaw-zone-wide)

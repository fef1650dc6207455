# The names by which other projects know Thaw, whether they find it installed or build it as a part of themselves.

add_library(thaw::thaw ALIAS thaw)
add_library(thaw::orc ALIAS thaw-orc)
foreach(program cli cc cxx)
    add_executable(thaw::${program} ALIAS thaw-${program})
    set_target_properties(thaw-${program} PROPERTIES EXPORT_NAME ${program})
endforeach()

# Such a project may build one target alone, which must bring what it starts or links.
if(NOT PROJECT_IS_TOP_LEVEL)
    add_dependencies(thaw thaw-jit)
    add_dependencies(thaw-cli thaw-compile thaw-pack thaw-top)
    add_dependencies(thaw-ld thaw)
endif()

set(pagein ${PROJECT_SOURCE_DIR}/pagein)
set(format ${PROJECT_SOURCE_DIR}/format)

# These parts are compiled again here, so that they get the sanitizers that the runtime cannot have.
add_library(pagein-parts STATIC ${pagein}/sys/area.c ${pagein}/sys/bitmap.c ${pagein}/sys/region.c ${pagein}/zone/unwind.c
    ${format}/body/compress.c ${format}/body/expand.c ${format}/body/inflate.c ${PROJECT_SOURCE_DIR}/base/quantity.c ${format}/body/record.c)
target_link_libraries(pagein-parts PUBLIC thaw-private-zlib)
foreach(name area unwind inflate record quantity)
    thaw_unit_test(test_${name}.c pagein-parts)
endforeach()

# The whole pager with its race hooks. It reads whole stacks, which AddressSanitizer would take for overflows.
get_target_property(page_in_sources thaw-page-in SOURCES)
get_target_property(runtime_sources thaw-rt SOURCES)
set(sources ${page_in_sources} ${runtime_sources} sys/freestanding.c ../format/body/compress.c)
list(TRANSFORM sources PREPEND ${pagein}/)
add_library(pagein-hooked OBJECT ${sources} synthetic.c bodies.S)
target_compile_definitions(pagein-hooked PUBLIC THAW_RACE_HOOKS)
target_compile_options(pagein-hooked PRIVATE -ffreestanding -mgeneral-regs-only -O1 -fno-sanitize=address)
target_link_libraries(pagein-hooked PUBLIC thaw-private-zlib)
foreach(name races methods policy)
    thaw_unit_test(test_${name}.c pagein-hooked)
endforeach()

add_test(NAME pagein.self_contained COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-self-contained
    $<TARGET_FILE:thaw-rt> $<TARGET_OBJECTS:thaw-freestanding> $<TARGET_OBJECTS:thaw-page-in>
    COMMAND_EXPAND_LISTS)
set_tests_properties(pagein.self_contained PROPERTIES LABELS unit)

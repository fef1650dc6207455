# Part of libthaw.
thaw_sources_in(sources . patch trace)
add_library(thaw-control OBJECT ${sources})
set_source_files_properties(doze.c trace/timing.c PROPERTIES COMPILE_OPTIONS "${THAW_FREESTANDING};-mgeneral-regs-only;-O2")
target_link_libraries(thaw PRIVATE thaw-control)

# Part of libthaw.
add_library(thaw-control OBJECT
    activity.c endpoint.c frames.c leftovers.c patch.c plan.c plan_fingerprints.c plan_methods.c plan_variables.c
    probes.S server.c sources.c status.c switching.c timing.c trace.c)
set_source_files_properties(timing.c PROPERTIES COMPILE_OPTIONS "${THAW_FREESTANDING};-mgeneral-regs-only;-O2")
target_link_libraries(thaw PRIVATE thaw-control)

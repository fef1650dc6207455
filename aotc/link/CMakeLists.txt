# Neither program links LLVM, so a module can be packed where it runs.
add_library(thaw-link STATIC debug_info.c layout.c pack.c pointers.c sections.c sites.c step.c symbols.c
    table_plan.c unwind.c)
target_link_libraries(thaw-link PUBLIC thaw-format)

add_executable(thaw-ld ld.c arguments.c bitcode.c bitcode_inputs.c linkers.c merge.c)
target_compile_definitions(thaw-ld PRIVATE LLVM_BINDIR="${THAW_LLVM_BINDIR}")
target_link_libraries(thaw-ld PRIVATE thaw-link thaw-command)

add_executable(thaw-pack pack_main.c debug_file.c forecast.c)
target_link_libraries(thaw-pack PRIVATE thaw-link)

# What thaw-ld adds to a link. The objects go into users' programs, so they take none of this build's flags.
set(support ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/thaw)
configure_file(module.ld ${support}/module.ld COPYONLY)
file(CREATE_LINK ../libthaw-rt.so.1 ${support}/libthaw-rt.so.1 SYMBOLIC)
foreach(name start relro)
    add_custom_command(OUTPUT ${support}/${name}.o DEPENDS ${name}.S
        COMMAND ${THAW_LLVM_BINDIR}/clang -c ${CMAKE_CURRENT_SOURCE_DIR}/${name}.S -o ${support}/${name}.o)
endforeach()
add_custom_target(thaw-link-support DEPENDS ${support}/start.o ${support}/relro.o)
add_dependencies(thaw-ld thaw-link-support)

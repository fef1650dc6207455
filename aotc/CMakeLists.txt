add_compile_definitions(THAW_CLANG="${THAW_LLVM_BINDIR}/clang")

add_library(thaw-command STATIC capture.c command.c flags.c folder.c lending.c)
target_link_libraries(thaw-command PUBLIC thaw-format)

add_library(thaw-aotc STATIC
    binding.c bodies.c compile.c content.c emit.c finish.c inline_assembly.c inlining.c ir.c job.c labels.c listing.c
    lower.c methods.c names.c optimise.c producer.c read.c signature.c source.c split.c statics.c)
target_sources(thaw-aotc PRIVATE allocas.c escapes.c namesakes.c numbered.c types.c)
target_sources(thaw-aotc PRIVATE
    tiers/bitstream.c tiers/blocks.c tiers/cycles.c tiers/defer.c tiers/early.c tiers/libcalls.c tiers/outline.c
    tiers/snapshot.c tiers/survey.c tiers/tail_calls.c)
target_link_libraries(thaw-aotc PUBLIC thaw-command thaw-format thaw-llvm)

add_library(thaw-recompile STATIC
    tiers/callees.c tiers/counting.c tiers/extract.c tiers/fences.c tiers/guards.c tiers/original.c tiers/party.c
    tiers/plan.c tiers/recompile.c tiers/target.c tiers/weights.c tiers/wrap.c)
target_link_libraries(thaw-recompile PUBLIC thaw-aotc ${THAW_LIBMD})

add_executable(thaw-compile compile_main.c)
target_link_libraries(thaw-compile PRIVATE thaw-allocator thaw-aotc)

add_subdirectory(cc)
add_subdirectory(link)

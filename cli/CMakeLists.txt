add_executable(thaw-cli census.c inspect.c main.c run.c)
set_target_properties(thaw-cli PROPERTIES OUTPUT_NAME thaw)
target_compile_definitions(thaw-cli PRIVATE THAW_LLVM_MAJOR=${THAW_LLVM_MAJOR})
target_link_libraries(thaw-cli PRIVATE thaw thaw-format)

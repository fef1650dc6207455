set_source_files_properties(quantity.c PROPERTIES COMPILE_OPTIONS "${THAW_FREESTANDING}")
thaw_sources_in(sources .)
add_library(thaw-base STATIC ${sources})

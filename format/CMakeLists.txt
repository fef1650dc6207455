set_source_files_properties(body/record.c body/compress.c body/expand.c body/inflate.c fact_reader.c
    PROPERTIES COMPILE_OPTIONS "${THAW_FREESTANDING}")
thaw_sources_in(sources . body)
add_library(thaw-format STATIC ${sources})
target_link_libraries(thaw-format PUBLIC thaw-base thaw-libelf thaw-private-zlib)

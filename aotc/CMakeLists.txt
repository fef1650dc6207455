add_library(thaw-command STATIC command.c)
target_link_libraries(thaw-command PUBLIC thaw-format)

add_subdirectory(link)

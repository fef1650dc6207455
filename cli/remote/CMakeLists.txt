# What the verbs share, the verbs that are part of `thaw`, and `thaw top`.
target_sources(thaw-remote PRIVATE group.c lines.c process_tree.c remote.c)
target_sources(thaw-cli PRIVATE patch.c profile.c trace.c trace_results.c transaction.c trim.c)
target_sources(thaw-top PRIVATE screen.c top.c watch.c watch_tree.c)

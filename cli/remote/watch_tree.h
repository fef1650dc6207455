/* All the processes that `thaw top` watches, and their sum. A failure is left in last_failure(). */
#ifndef THAW_CLI_REMOTE_WATCH_TREE_H
#define THAW_CLI_REMOTE_WATCH_TREE_H

#include "cli/remote/group.h"
#include "cli/remote/watch.h"

struct watch_tree {
    struct group group; /* after a sample, each member's state is its struct watch */
    struct watch sum;
    pid_t chosen; /* the process that is shown; any that is not a member stands for the sum */
    enum column order;
    bool is_reversed;
    double sampled_at, sample_took;
};

/* Takes in new workers and forgets those that have ended. Fails when none is left. */
int watch_tree_sample(struct watch_tree *tree, bool with_methods);
/* Trims what is shown, and takes a sample. */
int watch_tree_trim(struct watch_tree *tree);
void watch_tree_choose_next(struct watch_tree *tree, bool backwards);
/* Returns what is to be shown, in order. It is valid until the next sample. */
const struct watch *watch_tree_view(struct watch_tree *tree);
void watch_tree_free(struct watch_tree *tree);

/* screen.c. Runs until the user quits or the processes end, and reports a failure. */
int show_on_screen(struct watch_tree *tree, double interval);

#endif

/*
 * The processes that one command works on: those that the user named and, for a tree, their descendants that listen.
 * Functions that return int report, and give an exit status.
 */
#ifndef THAW_CLI_REMOTE_GROUP_H
#define THAW_CLI_REMOTE_GROUP_H

#include "base/arguments.h"
#include "cli/remote/remote.h"

struct member {
    struct remote remote; /* it is quiet */
    bool is_named;
    void *state;                  /* the verb's */
    const struct buffer *request; /* for the next group_ask(), which clears it; NULL for none */
    bool was_asked;               /* in the latest group_ask(), which then also set the rest */
    struct reader reply;
    struct buffer failure; /* a message, or empty */
    uint64_t answered_at;  /* by nanoseconds_now() */
};

struct group {
    const char *verb;
    bool is_tree;          /* false for one process alone */
    struct buffer named;   /* of pid_t */
    struct buffer members; /* of struct member */
    struct buffer deaf;    /* of pid_t: the forks of members that the latest search found not to listen */
};

#define TREE_OPTION(group) {.name = "--tree", .target = &(group).is_tree}
#define TREE_HELP "Several PIDs, or --tree, stand for those processes and their descendants."

/* As read_arguments(), but it takes the leading PIDs, and leaves the other operands in `*rest`. If `rest` is NULL,
 * there may be no others. */
int group_read_arguments(struct group *group, struct verb verb, char **argv, const struct verb_option *options,
                         size_t option_count, char ***rest);

/* Connects to the named processes, and to their descendants if it is a tree. */
int group_open(struct group *group);
/* Adds the processes in `pids`, and their descendants, that listen and are not members yet. If `is_patient`, it gives a
 * fork of a member the time that it may need to begin listening. */
int group_add_trees(struct group *group, const struct buffer *pids, bool is_patient);
/* Adds the descendants that have begun to listen since. */
int group_refresh(struct group *group);
/* Such a process has the code of a member, and a thread that listens unless something prevents it. */
bool is_fork_of_member(const struct group *group, pid_t pid);
/* Such as "it is stopped". */
const char *why_deaf(pid_t pid);
void group_warn_of_deaf(const struct group *group);

/* Sends each member its request, so that they work side by side, and waits for all the replies. Reports nothing. */
void group_ask(struct group *group);
/* The same with one request that has no items, for the members that `is_for` picks, or all if it is NULL. */
void group_ask_simply(struct group *group, enum request_kind kind, bool flag, bool (*is_for)(const struct member *));
/* Reports the first failure of the latest group_ask(). In a tree it is none that a process has ended. */
int group_check(const struct group *group);

/* Closes and forgets the members for which `has_ended` is set. The verb frees their states first. */
void group_forget_ended(struct group *group);
void group_close(struct group *group);

static inline size_t group_size(const struct group *group) {
    return BUFFER_COUNT(&group->members, struct member);
}

/* Such as "process 12" or "9 processes". */
struct group_text {
    char text[32];
};
struct group_text group_text(const struct group *group, size_t count);

#endif

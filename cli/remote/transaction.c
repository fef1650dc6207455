/*
 * The work goes in rounds. In each, the processes that are new to the command try the change in a dry run, and then
 * make it provisionally. Whatever they fork from then on inherits it. So the next round need only look for the children
 * that they had forked before, and when there are none the command commits.
 */
#include "cli/remote/transaction.h"

#include "base/error.h"
#include "cli/remote/process_tree.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ROUND_LIMIT = 64 };

struct transaction {
    struct group *group;
    struct change *change;
    int file;
    uint32_t *verdict;
    uint64_t reverted_name; /* of the patch that a revert is to undo */
    pid_t reverted_in;      /* the process that gave that name */
    struct buffer parents;  /* of pid_t: where the next round looks */
};

/* A member's state is NULL until its round has dealt with it. */
static bool is_new(const struct member *member) {
    return !member->state;
}

static void mark_done(struct transaction *transaction, struct member *member) {
    member->state = transaction;
}

/* The program may have closed the connection, as a new worker does that closes all its descriptors. So the next round
 * looks for such a process again. */
static int check_replies(struct transaction *transaction) {
    FOR_EACH (const struct member, member, &transaction->group->members)
        if (member->remote.has_ended)
            process_list_add(&transaction->parents, member->remote.pid);
    int status = group_check(transaction->group);
    group_forget_ended(transaction->group);
    return status;
}

void send_change(struct group *group, const struct buffer *request) {
    struct buffer programs = {0};
    FOR_EACH (struct member, member, &group->members) {
        member->request = is_new(member) ? request : NULL;
        int program = member->request ? process_open_program(member->remote.pid) : -1;
        member->remote.passed = program > 0 ? program : 0;
        if (program >= 0)
            buffer_append(&programs, &program, sizeof program);
    }
    group_ask(group);
    FOR_EACH (const int, program, &programs)
        close(*program);
    buffer_free(&programs);
}

static int ask_new_members(struct transaction *transaction, const struct buffer *request) {
    send_change(transaction->group, request);
    /* A descendant may be some other program. */
    FOR_EACH (struct member, member, &transaction->group->members) {
        if (member->was_asked && member->remote.refusal == CONTROL_OTHER_PROGRAM && !member->is_named) {
            member->failure.size = 0;
            mark_done(transaction, member);
            process_list_add(&transaction->parents, member->remote.pid);
        }
    }
    return check_replies(transaction);
}

static int enlist(struct transaction *transaction) {
    struct group *group = transaction->group;
    const pid_t *deaf = BUFFER_ITEMS(&group->deaf, pid_t);
    if (group->deaf.size)
        return report_failure("process %d: %s, so it could not follow the others", *deaf, why_deaf(*deaf));
    FOR_EACH (struct member, member, &group->members)
        member->remote.passed = is_new(member) ? transaction->file : 0;
    group_ask_simply(group, REQUEST_TAKE_PART, false, is_new);
    FOR_EACH (struct member, member, &group->members) {
        if (member->was_asked && member->remote.refusal == THAW_EFORMAT)
            return report_failure("process %d: its libthaw is too old to be patched along with others; restart it, or "
                                  "give each PID a command of its own",
                                  member->remote.pid);
        bool has_inherited = member->was_asked && !member->failure.size && read_varint(&member->reply);
        if (has_inherited)
            mark_done(transaction, member);
        transaction->change->process_count += has_inherited;
    }
    return check_replies(transaction);
}

/* The named processes come first, and must all have the same latest patch. Descendants that lack it are left alone. */
static int choose_patch_to_revert(struct transaction *transaction) {
    group_ask_simply(transaction->group, REQUEST_LATEST_PATCH, false, is_new);
    int status = check_replies(transaction);
    FOR_EACH (struct member, member, &transaction->group->members) {
        if (status || !is_new(member))
            continue;
        uint64_t name = read64(&member->reply);
        pid_t pid = member->remote.pid;
        if (!transaction->reverted_name && member->is_named) {
            transaction->reverted_name = name;
            transaction->reverted_in = pid;
        }
        if (name && name == transaction->reverted_name)
            continue;
        if (member->is_named && !name)
            return report_failure("process %d: it has no patch to revert", pid);
        if (member->is_named)
            return report_failure("process %d: its latest patch is not that of process %d; revert them one at a time",
                                  pid, transaction->reverted_in);
        if (name)
            fprintf(stderr, "thaw: warning: process %d is left out, since its latest patch is another\n", pid);
        mark_done(transaction, member);
    }
    return status;
}

/* Takes the replies of the members that are still new; if `is_last` is false, only of those with nothing to change. */
static int take_results(struct transaction *transaction, bool is_last) {
    struct change *change = transaction->change;
    int status = 0;
    FOR_EACH (struct member, member, &transaction->group->members) {
        bool is_changed = change->is_revert || count_lines(member->reply).changes;
        if (status || !is_new(member) || (is_changed && !is_last))
            continue;
        status = lines_add(&change->lines, &member->remote, member->reply);
        change->process_count += is_changed;
        mark_done(transaction, member);
        if (is_changed && !change->is_dry_run)
            process_list_add(&transaction->parents, member->remote.pid);
    }
    return status;
}

static int run_round(struct transaction *transaction) {
    const struct change *change = transaction->change;
    int status = enlist(transaction);
    if (status || (change->is_revert && (status = choose_patch_to_revert(transaction))) ||
        (status = ask_new_members(transaction, &change->trial)) ||
        (status = take_results(transaction, change->is_dry_run)) ||
        (status = ask_new_members(transaction, &change->request)))
        return status;
    return take_results(transaction, true);
}

static int run_rounds(struct transaction *transaction) {
    for (int round = 0; round < ROUND_LIMIT; round++) {
        transaction->parents.size = 0;
        int status = run_round(transaction);
        if (status || !transaction->parents.size)
            return status;
        if ((status = group_add_trees(transaction->group, &transaction->parents, true)))
            return status;
    }
    return report_failure("the processes keep forking, or closing their connections, faster than they can be reached");
}

/* A process that does not hear this finds the verdict by itself. One that did not answer is not asked again. */
static bool can_settle(const struct member *member) {
    return !member->failure.size || member->remote.refusal;
}

static int settle(struct transaction *transaction, int status) {
    struct group *group = transaction->group;
    FOR_EACH (const pid_t, pid, &group->named)
        if (!process_is_alive(*pid))
            fprintf(stderr, "thaw: warning: process %d has ended meanwhile\n", *pid);
    if (!status && !group_size(group))
        status = report_failure("all the processes have ended");
    enum verdict verdict = control_decide(transaction->verdict, status ? VERDICT_ABORTED : VERDICT_COMMITTED);
    if (!status && verdict != VERDICT_COMMITTED)
        status = report_failure("a process lost touch with this command, and called the change off; try again");
    /* Children that inherited the change would otherwise take a moment to notice. */
    if (status && transaction->change->process_count)
        group_refresh(group);
    group_ask_simply(group, REQUEST_SETTLE, false, can_settle);
    bool is_settled = true;
    FOR_EACH (const struct member, member, &group->members) {
        /* A libthaw that is too old has made no change. */
        if (member->was_asked && member->remote.refusal && member->remote.refusal != THAW_EFORMAT) {
            report_failure("%s. It undoes the change as soon as it can", (const char *)member->failure.bytes);
            is_settled = false;
        }
    }
    if (status && is_settled)
        fputs("Every process is as it was.\n", stderr);
    return status;
}

int transact(struct group *group, struct change *change) {
    struct transaction transaction = {group, change, .file = memfd_create("thaw-verdict", MFD_ALLOW_SEALING)};
    size_t size = sizeof *transaction.verdict;
    if (transaction.file < 0 || ftruncate(transaction.file, (off_t)size) ||
        fcntl(transaction.file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) ||
        (transaction.verdict = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, transaction.file, 0)) == MAP_FAILED)
        return report_failure("cannot make a file in memory: %s", strerror(errno));
    int status = run_rounds(&transaction);
    status = settle(&transaction, !status && transaction.parents.failed ? report_failure("out of memory") : status);
    buffer_free(&transaction.parents);
    munmap(transaction.verdict, size);
    close(transaction.file);
    return status;
}

/* thaw patch: sends rebuilt objects to processes, which work out what has changed. */
#include "base/error.h"
#include "base/file.h"
#include "cli/commands.h"
#include "cli/remote/process_tree.h"
#include "cli/remote/transaction.h"

#include <stdio.h>

static const char help[] =
    "Usage: thaw patch [OPTION...] PID OBJECT...\n"
    "       thaw patch [OPTION...] PID... -- OBJECT...\n"
    "       thaw patch [OPTION...] --revert PID...\n\n"
    "Gives running processes the methods that have changed in rebuilt objects: all of them to every\n"
    "process, or none to any. Variables keep their values. The processes need THAW_CONTROL=1.\n" TREE_HELP "\n\n"
    "  --dry-run   Check the patch and list what it would do, and change nothing\n"
    "  --force     Only warn of changed types, lambdas, constants and headers\n"
    "  --revert    Undo the latest patch that is in force\n"
    "  --tree      Take in the descendants of one process too; so does '--' after its PID\n\n"
    "Example:\n"
    "  make CC=thaw-cc && thaw patch $(pidof server) -- *.o";

static int add_object(struct buffer *items, const char *path) {
    struct buffer bytes = {0};
    int status = file_read(path, &bytes);
    control_write_object(items, (struct control_object){path, bytes.bytes, bytes.size});
    buffer_free(&bytes);
    return status;
}

static int write_requests(struct change *change, char **objects, enum request_kind kind) {
    struct buffer items = {0};
    uint32_t count = 0;
    int status = 0;
    while (!status && objects[count])
        status = add_object(&items, objects[count++]);
    for (int is_trial = 0; !status && is_trial < 2; is_trial++) {
        struct buffer *request = is_trial ? &change->trial : &change->request;
        control_begin_request(request, is_trial, count);
        buffer_append(request, items.bytes, items.size);
        status = items.failed ? fail_out_of_memory() : control_end(request, kind);
    }
    buffer_free(&items);
    return status ? report_failure("%s", last_failure()) : 0;
}

static int change_alone(struct group *group, struct change *change) {
    struct member *member = BUFFER_ITEMS(&group->members, struct member);
    send_change(group, change->is_dry_run ? &change->trial : &change->request);
    int status = group_check(group);
    change->process_count = change->is_revert || count_lines(member->reply).changes;
    return status ? status : lines_add(&change->lines, &member->remote, member->reply);
}

/* A patch that went to a tree is reverted in that tree. A libthaw that does not know the request hangs up. */
static int widen_revert(struct group *group) {
    struct member *member = BUFFER_ITEMS(&group->members, struct member);
    group_ask_simply(group, REQUEST_LATEST_PATCH, false, NULL);
    if (member->remote.refusal == THAW_EFORMAT && remote_reconnect(&member->remote))
        return 0;
    int status = group_check(group);
    read64(&member->reply);
    if (status || !(group->is_tree = read_varint(&member->reply)))
        return status;
    return group_add_trees(group, &group->named, true);
}

static void warn_of_forks(const struct group *group) {
    pid_t parent = *BUFFER_ITEMS(&group->named, pid_t);
    struct buffer tree = {0};
    size_t count = 0;
    process_list_add(&tree, parent);
    process_list_add_descendants(&tree);
    FOR_EACH (const pid_t, pid, &tree)
        count += *pid != parent && is_fork_of_member(group, *pid);
    if (count)
        fprintf(stderr, "thaw: warning: process %d has %zu fork%s left out; --tree takes in descendants\n", parent,
                count, count == 1 ? ", which is" : "s, which are");
    buffer_free(&tree);
}

static int print_result(const struct group *group, const struct change *change) {
    size_t count = change->process_count ? change->process_count : change->lines.reply_count;
    struct group_text processes = group_text(group, count);
    lines_print(&change->lines);
    if (!change->process_count)
        printf("Nothing to patch: %s %s this code already.\n", processes.text, count == 1 ? "has" : "have");
    else if (change->is_dry_run)
        printf("A dry run: %s %s.\n", processes.text, count == 1 ? "is as it was" : "are as they were");
    else
        printf("%s %s.\n", change->is_revert ? "Reverted the latest patch of" : "Patched", processes.text);
    return finish_output();
}

static int patch(struct group *group, struct change *change) {
    int status = group_open(group);
    if (status || (change->is_revert && !group->is_tree && (status = widen_revert(group))))
        return status;
    if (!group->is_tree)
        warn_of_forks(group);
    status = group->is_tree ? transact(group, change) : change_alone(group, change);
    return status ? status : print_result(group, change);
}

int verb_patch(char **argv) {
    struct group group = {0};
    struct change change = {0};
    bool is_forced = false;
    char **objects;
    const struct verb_option options[] = {{.name = "--dry-run", .target = &change.is_dry_run},
                                          {.name = "--force", .target = &is_forced},
                                          {.name = "--revert", .target = &change.is_revert},
                                          TREE_OPTION(group),
                                          HELP_OPTION};
    int status = group_read_arguments(&group, (struct verb){.name = "patch", .help = help}, argv, options,
                                      COUNT_OF(options), &objects);
    if (!status && change.is_revert == (*objects != NULL))
        status =
            report_misuse("patch", *objects ? "--revert takes no object" : "no object given; give the rebuilt ones");
    if (!status && change.is_revert && is_forced)
        status = report_misuse("patch", "--force is for a patch, not for --revert");
    enum request_kind kind = change.is_revert ? REQUEST_REVERT : is_forced ? REQUEST_FORCED_PATCH : REQUEST_PATCH;
    if (!status && !(status = write_requests(&change, objects, kind)))
        status = patch(&group, &change);
    group_close(&group);
    lines_free(&change.lines);
    buffer_free(&change.trial);
    buffer_free(&change.request);
    return status;
}

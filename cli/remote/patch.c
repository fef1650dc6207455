/* thaw patch: sends rebuilt objects to a process, which works out what has changed. */
#include "base/arguments.h"
#include "base/error.h"
#include "base/file.h"
#include "cli/commands.h"
#include "cli/remote/remote.h"

#include <stdio.h>

static const char help[] = "Usage: thaw patch [--dry-run] [--force] PID OBJECT...\n"
                           "       thaw patch [--dry-run] --revert PID\n\n"
                           "Gives a running process the methods that have changed in rebuilt objects, all or none.\n"
                           "Variables keep their values. The process needs THAW_CONTROL=1.\n\n"
                           "  --dry-run   Check the patch and list what it would do, and change nothing\n"
                           "  --force     Only warn of changed types, lambdas, constants and headers\n"
                           "  --revert    Undo the latest patch that is in force\n\n"
                           "Example:\n"
                           "  make CC=thaw-cc && thaw patch $(pidof server) *.o";

static int add_object(struct buffer *request, const char *path) {
    struct buffer bytes = {0};
    int status = file_read(path, &bytes) ? report_failure("%s", last_failure()) : 0;
    control_write_object(request, (struct control_object){path, bytes.bytes, bytes.size});
    buffer_free(&bytes);
    return status;
}

static int patch(struct remote *remote, char **objects, int count, enum request_kind kind, bool is_dry_run) {
    struct buffer request = {0};
    struct reader reply;
    int status = 0;
    control_begin_request(&request, is_dry_run, (uint32_t)count);
    for (int i = 0; !status && i < count; i++)
        status = add_object(&request, objects[i]);
    if (!status)
        status = remote_ask(remote, &request, kind, &reply);
    buffer_free(&request);
    if (status)
        return status;
    size_t changes = print_lines(&reply);
    if ((status = remote_check(remote, &reply)))
        return status;
    if (count && !changes)
        printf("Nothing to patch: process %d has this code already.\n", remote->pid);
    else if (is_dry_run)
        printf("A dry run: process %d is as it was.\n", remote->pid);
    else
        printf("%s process %d.\n", count ? "Patched" : "Reverted the latest patch of", remote->pid);
    return finish_output();
}

int verb_patch(char **argv) {
    bool is_dry_run = false, is_forced = false, reverts = false;
    const struct verb_option options[] = {{.name = "--dry-run", .target = &is_dry_run},
                                          {.name = "--force", .target = &is_forced},
                                          {.name = "--revert", .target = &reverts},
                                          HELP_OPTION};
    int count = read_arguments((struct verb){.name = "patch", .help = help}, argv, options, COUNT_OF(options));
    /* The first operand is the process. A patch needs objects after it, and --revert takes none. */
    if (count && reverts == (count > 1))
        return report_misuse("patch", reverts ? "--revert takes no object" : "no object given; give the rebuilt ones");
    if (reverts && is_forced)
        return report_misuse("patch", "--force is for a patch, not for --revert");
    enum request_kind kind = reverts ? REQUEST_REVERT : is_forced ? REQUEST_FORCED_PATCH : REQUEST_PATCH;
    struct remote remote;
    int status = remote_open("patch", argv[1], &remote);
    if (!status)
        status = patch(&remote, argv + 2, count - 1, kind, is_dry_run);
    remote_close(&remote);
    return status;
}

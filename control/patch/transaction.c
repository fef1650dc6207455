#include "control/patch/transaction.h"

#include "base/clock.h"
#include "base/error.h"
#include "control/patch/patch.h"
#include "control/requests.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

/* For a fork child. Its parent notices at once if the command dies, so this matters only when both have. */
enum { CHILD_PATIENCE_SECONDS = 120 };

static uint32_t *verdict; /* changes under changes_lock() */
static ino_t verdict_inode;
static double deadline; /* 0 while a command is connected */

bool transaction_is_open(void) {
    return verdict;
}

static void close_transaction(void) {
    changes_lock();
    munmap(verdict, sizeof *verdict);
    verdict = NULL;
    changes_unlock();
}

int transaction_follow(void) {
    if (!verdict)
        return 0;
    if (deadline && seconds_now() > deadline)
        control_decide(verdict, VERDICT_ABORTED);
    enum verdict found = control_decide(verdict, VERDICT_OPEN);
    if (found == VERDICT_COMMITTED && provisional_exists())
        provisional_commit();
    int status = found == VERDICT_ABORTED && provisional_exists() ? provisional_undo() : 0;
    if (!status && found != VERDICT_OPEN)
        close_transaction();
    return status;
}

int transaction_leave(void) {
    if (verdict && provisional_exists())
        control_decide(verdict, VERDICT_ABORTED);
    else if (verdict)
        close_transaction();
    return transaction_follow();
}

void transaction_inherit(void) {
    if (provisional_exists())
        deadline = seconds_now() + CHILD_PATIENCE_SECONDS;
    else if (verdict)
        close_transaction();
}

/* The file must be sealed, or a worker with fewer rights could cut it short and so crash its master. */
int transaction_join(int descriptor, struct buffer *reply) {
    struct stat file;
    int seals = descriptor ? fcntl(descriptor, F_GET_SEALS) : -1;
    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(descriptor, &file) || file.st_size < (off_t)sizeof *verdict)
        return fail(THAW_EIO, "it got no file for the verdict; it may have run out of descriptors");
    if (verdict && verdict_inode != file.st_ino)
        return fail(THAW_EINVAL, PATCH_UNDER_WAY);
    void *mapping = verdict ? verdict : mmap(NULL, sizeof *verdict, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (mapping == MAP_FAILED)
        return fail_out_of_memory();
    changes_lock();
    verdict = mapping;
    verdict_inode = file.st_ino;
    changes_unlock();
    deadline = 0;
    buffer_append_varint(reply, provisional_exists());
    return 0;
}

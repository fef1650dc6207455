#include "base/temporary_folder.h"

#include "base/bytes.h"
#include "base/error.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int folder_create(const char *prefix, char **out) {
    const char *chosen = getenv("TMPDIR"), *parents[] = {chosen && *chosen ? chosen : "/tmp", "/tmp", "."};
    int first_error = 0;
    for (size_t i = 0; i < COUNT_OF(parents); i++) {
        char *folder;
        if (asprintf(&folder, "%s/%s-XXXXXX", parents[i], prefix) < 0)
            return fail_out_of_memory();
        if (mkdtemp(folder)) {
            *out = folder;
            return 0;
        }
        first_error = i ? first_error : errno;
        free(folder);
    }
    return fail(THAW_EIO, "%s: cannot make a temporary folder there: %s; set TMPDIR", parents[0],
                strerror(first_error));
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *position) {
    (void)status, (void)kind, (void)position;
    remove(path);
    return 0;
}

void folder_remove(char *folder) {
    if (folder)
        nftw(folder, remove_one, 4, FTW_DEPTH | FTW_PHYS);
    free(folder);
}

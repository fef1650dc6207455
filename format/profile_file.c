#include "format/profile_file.h"

#include "base/error.h"
#include "base/file.h"
#include "format/limits.h"

#include <sys/stat.h>

int read_profile(const char *path, struct profile *profile) {
    struct buffer text = {0};
    struct stat file;
    if (!stat(path, &file) && file.st_size > PROFILE_SIZE_LIMIT)
        return fail(THAW_ELIMIT, "%s: " PROFILE_TOO_LARGE, path);
    int status = file_read(path, &text);
    const char *problem = status ? NULL : profile_parse(profile, text.bytes, text.size);
    if (!status && !problem)
        problem = profile_sort(profile);
    buffer_free(&text);
    return problem ? fail(THAW_EFORMAT, "%s: %s", path, problem) : status;
}

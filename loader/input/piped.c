#include "loader/input/piped.h"

#include "base/error.h"
#include "base/file.h"

#include <string.h>

struct piped_file {
    struct buffer path, contents;
};

static int copy_contents(const struct piped_file *file, struct buffer *out) {
    buffer_append(out, file->contents.bytes, file->contents.size);
    buffer_append(out, "", 1);
    if (out->failed)
        return fail_out_of_memory();
    out->size--;
    return 0;
}

int piped_read(struct buffer *piped, const char *path, struct buffer *out) {
    FOR_EACH (const struct piped_file, file, piped)
        if (!file->path.failed && !strcmp((const char *)file->path.bytes, path))
            return copy_contents(file, out);
    struct piped_file *file = BUFFER_PUSH(piped, struct piped_file);
    if (!file)
        return fail_out_of_memory();
    *file = (struct piped_file){0};
    buffer_append_string(&file->path, path);
    int status = file->path.failed ? fail_out_of_memory() : file_read(path, &file->contents);
    return status ? status : copy_contents(file, out);
}

void piped_free(struct buffer *piped) {
    FOR_EACH (struct piped_file, file, piped) {
        buffer_free(&file->path);
        buffer_free(&file->contents);
    }
    buffer_free(piped);
}

#include "loader/input/runtimes.h"

#include "base/error.h"
#include "base/name_map.h"
#include "loader/module/module.h"

#include <stdlib.h>
#include <string.h>

/* Written under the loader's lock. */
static struct runtime *_Atomic newest;
static struct name_map offered;

int register_runtime(struct buffer *product) {
    struct runtime *runtime = calloc(1, sizeof *runtime);
    if (!runtime) {
        buffer_free(product);
        return fail_out_of_memory();
    }
    runtime->product = *product;
    runtime->digest = digest_bytes(runtime->digest, product->bytes, product->size);
    loader_lock();
    struct reader offers = reader_over(product->bytes, product->size);
    for (const char *offer; *(offer = read_string(&offers));)
        name_map_add(&offered, offer + 1, strlen(offer + 1), 0);
    if ((runtime->older = newest)) {
        runtime->index = newest->index + 1;
        runtime->digest = digest_bytes(runtime->digest, &newest->digest, sizeof newest->digest);
        newest->newer = runtime;
    }
    newest = runtime;
    int status = offered.failed ? fail_out_of_memory() : 0;
    loader_unlock();
    return status;
}

const struct runtime *newest_runtime(void) {
    return newest;
}

bool is_offered_by_runtime(const char *name) {
    return name_map_find(&offered, name, strlen(name)) != NAME_ABSENT;
}

/* The query engine's JIT, on Thaw. */
#include "engine.h"

#include <err.h>
#include <string.h>
#include <thaw/thaw.h>

static void *resolve(void *user, const char *name) {
    (void)user;
    return strcmp(name, "engine_weigh") == 0 ? (void *)engine_weigh : NULL;
}

static thaw_load_options options = {.size = sizeof options, .resolve = resolve};

void jit_start(unsigned level) {
    options.opt_level = THAW_O0 + level;
}

struct query jit_compile(const char *code, size_t size, const char *name) {
    thaw_module *module;
    if (thaw_load_bytes(code, size, &options, &module) != 0)
        errx(1, "%s", thaw_error());
    return (struct query){(query_function *)thaw_symbol(module, name), module};
}

void jit_drop(struct query query) {
    if (thaw_unload(query.handle) != 0)
        errx(1, "%s", thaw_error());
}

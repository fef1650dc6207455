#include "loader/module/profiling.h"

#include "format/profile.h"
#include "loader/module/catalog.h"
#include "loader/module/linked_module.h"

#include <stdio.h>
#include <stdlib.h>

static void add_module(struct profile *profile, const struct thaw_module *module) {
    for (const struct piece *piece = module->pieces; piece; piece = piece->older)
        for (uint32_t i = 0; !is_linked_piece(piece) && i < piece->catalog->method_count; i++)
            if (method_info_of(pager_method_in(piece->pager, i)).ran)
                profile_add(profile, (struct method_name){piece->catalog->methods[i].name, ""});
}

void record_profile(const struct thaw_module *module) {
    char *path = pager_profile_path();
    if (!path)
        return;
    struct profile profile = {0};
    loader_lock();
    for (const struct thaw_module *each = module ? module : oldest_module(); each; each = module ? NULL : each->newer)
        add_module(&profile, each);
    loader_unlock();
    /* There is no caller to return an error to, so a failure is printed. */
    const char *problem = profile_count(&profile) ? profile_merge_into(&profile, path) : NULL;
    if (problem)
        fprintf(stderr, "thaw: %s: %s\n", path, problem);
    profile_free(&profile);
    free(path);
}

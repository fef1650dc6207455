#include "loader/api/tool_hooks.h"

#include "loader/api/sized.h"
#include "loader/module/module.h"

static thaw_hooks installed;
static _Thread_local bool is_in_hook;

int thaw_set_hooks(const thaw_hooks *hooks) {
    thaw_hooks copy;
    int status = read_sized("thaw_hooks", hooks, &copy, sizeof copy);
    if (status)
        return status;
    loader_lock();
    installed = copy;
    loader_unlock();
    return 0;
}

thaw_hooks current_hooks(void) {
    loader_lock();
    thaw_hooks hooks = is_in_hook ? (thaw_hooks){0} : installed;
    loader_unlock();
    return hooks;
}

static int leave_hook(int result, const char *name, const char *hook) {
    is_in_hook = false;
    return result ? fail(result < 0 ? result : THAW_EINVAL, "%s: the host's %s refused it", name, hook) : 0;
}

int run_filter(const thaw_hooks *hooks, thaw_module *module, const char *name, const char *ir, char **rewritten) {
    is_in_hook = true;
    return leave_hook(hooks->filter(hooks->user, module, ir, rewritten), name, "filter");
}

int run_loaded(const thaw_hooks *hooks, thaw_module *module, const char *name) {
    if (!hooks->loaded)
        return 0;
    is_in_hook = true;
    return leave_hook(hooks->loaded(hooks->user, module), name, "load hook");
}

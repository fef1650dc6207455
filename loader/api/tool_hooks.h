/* Runs a tool's hooks. None of this is for use under the loader's lock. */
#ifndef THAW_LOADER_API_TOOL_HOOKS_H
#define THAW_LOADER_API_TOOL_HOOKS_H

#include <thaw/thaw.h>

/* Returns the hooks for a load that starts now. A load that a hook started gets none. */
thaw_hooks current_hooks(void);

/* `name` is for messages. */
int run_filter(const thaw_hooks *hooks, thaw_module *module, const char *name, const char *ir, char **rewritten);
int run_loaded(const thaw_hooks *hooks, thaw_module *module, const char *name);

#endif

/* The API's functions that need no file of their own. */
#include "base/error.h"
#include "loader/input/library.h"
#include "loader/module/host_names.h"
#include "loader/module/lifetime.h"
#include "loader/module/linked_module.h"
#include "loader/module/names.h"
#include "loader/runtime/tls.h"
#include "loader/space/space.h"
#include "loader/upcalls.h"
#include "pagein/hosted/private_memory.h"

#include <dlfcn.h>
#include <string.h>

const char *thaw_error(void) {
    return last_failure();
}

void *thaw_symbol(thaw_module *module, const char *name) {
    if (!name) {
        set_failure("thaw_symbol: it needs a name");
        return NULL;
    }
    loader_lock();
    void *defined = module ? NULL : host_name_find(name);
    const struct export *export = defined ? NULL : names_find(module, name);
    void *address = export ? (void *)export->address : defined;
    if (export && export->is_thread_local)
        address = tls_address(&(struct tls_index){(uintptr_t)export->piece->extras->tls, export->address});
    loader_unlock();
    if (!export && !defined && (!module || module->linked))
        address = module ? linked_symbol(module->linked, name) : quiet_dlsym(RTLD_DEFAULT, name);
    if (!address)
        set_failure("%s: undefined symbol '%s'; check its spelling, and that it is not static",
                    module ? module->name : "the global scope", name);
    return address;
}

int thaw_unload(thaw_module *module) {
    if (!module)
        return 0;
    int status = 0;
    loader_lock();
    if (module->linked || !module->is_open || module->loading_thread)
        status = fail(THAW_EINVAL, "%s: this handle is only borrowed, or has been unloaded already", module->name);
    else
        module_unload(module);
    loader_unlock();
    if (!status)
        collect_after_unload(CALLERS_FRAMES());
    return status;
}

int thaw_collect(void) {
    collect_modules(COLLECT_DUE, CALLERS_FRAMES());
    return 0;
}

int thaw_trim(void) {
    collect_modules(COLLECT_ALL, CALLERS_FRAMES());
    return 0;
}

int thaw_set_budget(size_t bytes) {
    return pager_status(pager_set_budget(bytes), "thaw_set_budget");
}

int thaw_configure(const char *name, const char *value) {
    if (!name || !value)
        return fail(THAW_EINVAL, "thaw_configure: it needs a name and a value");
    if (upcalls.configure_control && !strcmp(name, "control")) {
        int status = upcalls.configure_control(value);
        return status ? fail(status, "%s '%s': %s", name, value, last_failure()) : 0;
    }
    const char *problem;
    if (!upcalls.configure_jit || !upcalls.configure_jit(name, value, &problem))
        problem = pager_set_option(name, value);
    return problem ? fail(THAW_EINVAL, "%s '%s': %s", name, value, problem) : 0;
}

int64_t thaw_statistic(const char *name) {
    static const struct {
        const char *name;
        size_t offset;
    } counters[] = {
#define X(counter) {#counter, offsetof(struct pager_stats, counter)},
        PAGER_COUNTERS(X)
#undef X
    };
    if (name && !strcmp(name, "private_bytes"))
        return (int64_t)pager_private_bytes();
    struct pager_stats stats;
    for (size_t i = 0; name && i < COUNT_OF(counters); i++) {
        if (!strcmp(name, counters[i].name)) {
            pager_read_stats(&stats);
            return (int64_t)load64((const char *)&stats + counters[i].offset);
        }
    }
    return fail(THAW_EINVAL,
                "thaw_statistic: there is no counter '%s'; a THAW_STATS file has them as its plain numbers",
                name ? name : "");
}

int thaw_set_stack(const void *base, size_t size) {
    int status = pager_set_stack(base, size);
    if (status == THAW_EINVAL)
        return fail(status, "thaw_set_stack: %p is not the base of a %sstack", base, size ? "" : "registered ");
    return status ? fail_out_of_memory() : 0;
}

#include "loader/module/host_names.h"

#include "base/error.h"
#include "base/hash_table.h"
#include "loader/module/lifetime.h"

#include <stdlib.h>
#include <string.h>

struct host_name {
    struct hash_link link;
    void *address;
    struct thaw_module *held; /* the module that the address lies in, or NULL */
    char name[];
};

static uint64_t hash_host_name(struct hash_link *link) {
    return hash_scoped_name(NULL, CONTAINER_OF(link, struct host_name, link)->name);
}

static struct hash_table host_names = {.hash = hash_host_name};

static struct host_name *find(const char *name) {
    struct hash_link *link = host_names.count ? hash_table_chain(&host_names, hash_scoped_name(NULL, name)) : NULL;
    while (link && strcmp(CONTAINER_OF(link, struct host_name, link)->name, name) != 0)
        link = link->next;
    return link ? CONTAINER_OF(link, struct host_name, link) : NULL;
}

void *host_name_find(const char *name) {
    const struct host_name *defined = find(name);
    return defined ? defined->address : NULL;
}

static void add(struct host_name *defined) {
    const struct piece *piece = piece_at(defined->address);
    defined->held = piece ? piece->module : NULL;
    if (defined->held)
        module_hold(defined->held);
    hash_table_add(&host_names, &defined->link);
}

static void withdraw(struct host_name *defined) {
    if (defined->held)
        module_release(defined->held);
    hash_table_remove(&host_names, &defined->link);
    free(defined);
}

int thaw_define(const char *name, void *address) {
    if (!name || !*name)
        return fail(THAW_EINVAL, "thaw_define: it needs a name");
    size_t size = strlen(name) + 1;
    struct host_name *fresh = address ? malloc(sizeof *fresh + size) : NULL;
    if (address && !fresh)
        return fail_out_of_memory();
    loader_lock();
    struct host_name *old = find(name);
    if (fresh) {
        fresh->address = address;
        memcpy(fresh->name, name, size);
        add(fresh);
    }
    if (old)
        withdraw(old);
    loader_unlock();
    return 0;
}

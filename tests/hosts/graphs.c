/* Modules claim each other at random. Exactly those that no handle leads to must be finalised and freed, once each. */
#include "host.h"

enum { MODULES = 40, CELLS = 3, STEPS = 6000 };

static struct node {
    thaw_module *handle;
    void *method, **cells;
    struct node *uses[CELLS], *import;
    bool exists, is_reachable, awaits_destructor;
} nodes[MODULES];

#define FOR_EACH_NODE(each) for (struct node * (each) = nodes; (each) < nodes + MODULES; (each)++)

static void reach(struct node *node) {
    if (!node || node->is_reachable)
        return;
    node->is_reachable = true;
    reach(node->import);
    for (int i = 0; i < CELLS; i++)
        reach(node->uses[i]);
}

static void update_model(void) {
    FOR_EACH_NODE(node)
    node->is_reachable = false;
    FOR_EACH_NODE(node)
    if (node->handle)
        reach(node);
}

static void note_destruction(void *user) {
    struct node *node = user;
    REQUIRE(!node->is_reachable && node->awaits_destructor);
    REQUIRE(!node->import || node->import->exists);
    for (int i = 0; i < CELLS; i++)
        REQUIRE(!node->uses[i] || node->uses[i]->exists);
    node->awaits_destructor = false;
}

static void note_end(void *user) {
    struct node *node = user;
    REQUIRE(node->exists && !node->is_reachable && !node->awaits_destructor);
    node->exists = false;
}

static struct node *any_reachable(void) {
    struct node *node = &nodes[random() % MODULES];
    return node->is_reachable ? node : NULL;
}

static int native(void) {
    return ANSWER;
}

static void *resolve(void *user, const char *name) {
    const struct node *node = user;
    return strcmp(name, "imported") ? NULL : node->import ? node->import->method : (void *)native;
}

static void create(struct node *node) {
    *node = (struct node){.import = any_reachable(), .exists = true, .awaits_destructor = random() % 3 == 0};
    thaw_load_options options = {.size = sizeof options, .resolve = resolve, .freed = note_end, .user = node};
    REQUIRE(thaw_load(node->awaits_destructor ? "destructor.o" : "member.o", &options, &node->handle) == 0);
    node->method = thaw_symbol(node->handle, "method");
    node->cells = thaw_symbol(node->handle, "cells");
    if (node->awaits_destructor) {
        *(void **)thaw_symbol(node->handle, "on_destruction") = (void *)note_destruction;
        *(void **)thaw_symbol(node->handle, "user") = node;
    }
    update_model();
}

static void drop_handle(struct node *node) {
    thaw_module *handle = node->handle;
    node->handle = NULL;
    update_model();
    REQUIRE(thaw_unload(handle) == 0);
}

static void relink(struct node *node) {
    long cell = random() % CELLS;
    struct node *used = node->uses[cell] = any_reachable();
    update_model();
    REQUIRE(thaw_link(&node->cells[cell], used ? used->method : NULL) == 0);
}

static void expect_only_the_reachable(void) {
    for (int i = 0; i < FEW && (i == 0 || thaw_statistic("retired_modules")); i++)
        REQUIRE(thaw_collect() == 0);
    FOR_EACH_NODE(node)
    REQUIRE(node->exists == node->is_reachable);
}

static void random_claims(void) {
    srandom(12);
    for (int step = 0; step < STEPS; step++) {
        struct node *node = &nodes[random() % MODULES];
        if (!node->exists)
            create(node);
        else if (node->handle && random() % 2)
            drop_handle(node);
        else if (node->is_reachable)
            relink(node);
        if (random() % 50 == 0)
            expect_only_the_reachable();
    }
    FOR_EACH_NODE(node)
    drop_handle(node);
    expect_only_the_reachable();
}

int main(int argc, char **argv) {
    static const struct scenario scenarios[] = {SCENARIO(random_claims)};
    return run_host(argc, argv, scenarios, COUNT(scenarios));
}

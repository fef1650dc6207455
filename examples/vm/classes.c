/*
 * A class is a Thaw module that declares its methods. Each compiled version is a module of its own, which the method
 * keeps alive by being replaced with it. So redefining is reverting, and a dead class takes all its code along.
 */
#include "vm.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void free_class(void *class) {
    vm.classes_freed++;
    free(class);
}

struct class *define_class(const char *name, struct class *parent, bool is_value_type) {
    struct class *class = calloc(1, sizeof *class);
    check(class, "out of memory");
    snprintf(class->name, sizeof class->name, "%s", name);
    class->parent = parent;
    class->is_value_type = is_value_type;
    class->object = allocate(0, parent ? parent->object : 0, from_number((intptr_t)class));
    thaw_load_options options = {.size = sizeof options, .name = name, .freed = free_class, .user = class};
    if (thaw_load_bytes("", 0, &options, &class->module))
        check(false, thaw_error());
    class->next = vm.classes;
    return vm.classes = class;
}

struct class *find_class(const char *name) {
    struct class *class = vm.classes;
    while (class && strcmp(class->name, name) != 0)
        class = class->next;
    check(class, "no such class");
    return class;
}

struct class *class_described_by(value object) {
    return (struct class *)to_number(((struct object *)object)->fields[1]);
}

/* Runs when a method that has no code is called. Thaw has saved the arguments, and nothing here moves an object. */
static void *choose_version(void *user, void *entry) {
    struct method *method = user;
    if (++method->uses < 2) {
        vm.interpreted = method;
        return interpret;
    }
    compile(method, -1);
    return entry;
}

/* It calls the method by name, and so through its entry, which leads to whichever version is current. */
static method_function *add_unboxing_entry(const struct method *method) {
    char ir[512], name[2 * NAME_SIZE];
    snprintf(name, sizeof name, "%s.boxed", method->selector);
    int size = snprintf(ir, sizeof ir,
                        "declare i64 @%s(i64, i64)\n"
                        "define i64 @%s(ptr %%box, i64 %%arg) {\n"
                        "  %%field = getelementptr i64, ptr %%box, i64 1\n"
                        "  %%self = load i64, ptr %%field\n"
                        "  %%result = tail call i64 @%s(i64 %%self, i64 %%arg)\n"
                        "  ret i64 %%result\n"
                        "}\n",
                        method->selector, name, method->selector);
    thaw_load_options options = {.size = sizeof options, .into = method->class->module};
    if (thaw_load_bytes(ir, (size_t)size, &options, NULL))
        check(false, thaw_error());
    return thaw_symbol(method->class->module, name);
}

static struct method *own_method(struct class *class, const char *selector) {
    for (int i = 0; i < class->method_count; i++)
        if (!strcmp(class->methods[i].selector, selector))
            return &class->methods[i];
    return NULL;
}

static struct method *add_method(struct class *class, const char *selector) {
    check(class->method_count < METHOD_LIMIT, "too many methods");
    struct method *method = &class->methods[class->method_count++];
    *method = (struct method){.class = class, .selector = selector};
    void *entry;
    if (thaw_declare(class->module, selector, choose_version, method, &entry))
        check(false, thaw_error());
    method->entry = entry;
    method->boxed_entry = class->is_value_type ? add_unboxing_entry(method) : method->entry;
    return method;
}

struct method *define_method(struct class *class, const char *selector, const char *source) {
    struct method *method = own_method(class, selector);
    if (!method)
        method = add_method(class, selector);
    else if (thaw_replace(method->entry, NULL, NULL))
        check(false, thaw_error());
    parse(source, method->words);
    method->uses = 0;
    return method;
}

static struct method *look_up(value receiver, const char *selector) {
    struct method *method = NULL;
    for (struct class *class = class_described_by(((struct object *)receiver)->class); class && !method;
         class = class->parent)
        method = own_method(class, selector);
    check(method, "no such method");
    return method;
}

value send(value receiver, const char *selector, value arg) {
    return look_up(receiver, selector)->boxed_entry(receiver, arg);
}

/* Compiled code calls this when its cache holds another class. From now on Thaw keeps the cell current. */
void link_send(struct send *site, value receiver) {
    if (thaw_link(&site->cell, look_up(receiver, site->selector)->boxed_entry))
        check(false, thaw_error());
    site->class = ((struct object *)receiver)->class;
    if (is_young(site->class))
        remember(site->code);
    vm.sends_linked++;
}

void unlink_send(struct send *site) {
    thaw_link(&site->cell, NULL);
    site->class = 0;
    vm.sends_unlinked++;
}

/* No instance is left, so no new call can reach its methods. */
void bury_class(struct class *class) {
    for (struct code *code = vm.codes; code; code = code->next)
        if (code->owner == class)
            code->owner = NULL;
    thaw_unload(class->module);
}

#include "loader/method/declare.h"

#include "base/error.h"
#include "loader/module/catalog.h"
#include "loader/module/lifetime.h"
#include "loader/module/names.h"
#include "loader/space/space.h"

#include <stdio.h>
#include <stdlib.h>

enum { STUB_SYMBOL = STUB_SIZE - STUB_JUMP_SIZE };

static void *ask_host(void *user, struct method *method) {
    const struct piece *piece = user;
    /* Hold the module during the callback: no frame of its code need be on the stack to keep it alive. */
    lock_and_hold(piece->module);
    void *next = piece->extras->miss(piece->extras->miss_user, method_info_of(method).stub);
    if (!next) {
        fprintf(stderr, "thaw: %s: '%s' was called, and the host has no code for it\n", piece->module->name,
                piece->catalog->methods[0].name);
        abort();
    }
    lock_and_release(piece->module);
    return next;
}

static void *stub_of(const struct piece *piece) {
    return pager_table_part(piece->pager, PART_STUBS) + STUB_SYMBOL;
}

static int create_table(struct piece *piece, struct space *space) {
    static const struct table_hooks hooks = {record_compress, ask_host};
    struct table_plan plan = {.method_count = 1, .hooks = &hooks, .user = piece};
    plan.parts[PART_STUBS].size = STUB_SIZE;
    plan.parts[PART_STUBS].alignment = 2;
    plan.parts[PART_CONSTANTS].alignment = 1;
    plan.parts[PART_DATA].size = plan.parts[PART_DATA].alignment = sizeof(struct entry);
    int status = pager_create_table(space, &plan, &piece->pager);
    if (status)
        return status;
    uintptr_t stub = (uintptr_t)stub_of(piece);
    const struct entry *entry = (const struct entry *)pager_table_part(piece->pager, PART_DATA);
    uint8_t bytes[STUB_SIZE] = {0xcc, [STUB_SYMBOL] = 0x67, 0xe9};
    stub_write_call(bytes + STUB_SYMBOL, stub, pager_space_thunk(space));
    bind_call(bytes + STUB_SYMBOL + 2, stub + 2, (uintptr_t)&entry->target);
    status = pager_write(piece->pager, stub - STUB_SYMBOL, bytes, sizeof bytes);
    return status ? status : pager_define_methods(piece->pager, &(struct method_plan){.stub = stub});
}

static int create_bodiless(struct piece *piece, const char *name, struct space *space) {
    if (!piece || !piece_extras(piece))
        return fail_out_of_memory();
    int status = catalog_create(&(struct catalog_source){.name = name}, 1, 0, &piece->catalog);
    return status ? status : pager_status(create_table(piece, space), piece->module->name);
}

/* Attaches the piece, or after a failure frees it. */
static int finish(struct piece *piece, int status, void **out) {
    if (!status)
        status = piece_attach(piece);
    if (!status) {
        *out = stub_of(piece);
    } else if (piece) {
        piece_destroy_table(piece);
        piece_free(piece);
    }
    return status;
}

static int inherit(struct piece *own_copy, const struct method_ref *original) {
    own_copy->is_unlisted = true;
    own_copy->catalog->methods[0].opt_level = original->piece->catalog->methods[original->index].opt_level;
    if (is_declared(original)) {
        own_copy->extras->miss = original->piece->extras->miss;
        own_copy->extras->miss_user = original->piece->extras->miss_user;
        return 0;
    }
    const struct piece_extras *extras = original->piece->extras;
    own_copy->extras->original = extras && extras->original ? extras->original : original->method;
    struct method *method = pager_method_in(own_copy->pager, 0);
    return pager_status(method ? pager_copy_body(method, original->method) : THAW_ENOMEM, own_copy->module->name);
}

int declare_previous(const struct method_ref *original, void **out) {
    struct piece *own_copy = piece_create(original->piece->module);
    int status = create_bodiless(own_copy, method_name(original), table_info_of(original->piece->pager).space);
    return finish(own_copy, status ? status : inherit(own_copy, original), out);
}

int thaw_declare(thaw_module *module, const char *name, void *(*miss)(void *user, void *method), void *user,
                 void **out) {
    if (!module || !name || !miss)
        return fail(THAW_EINVAL, "thaw_declare: it needs a module, a name and a function to call");
    struct space *space;
    int status = module_space(module, &space);
    if (status)
        return status;
    loader_lock();
    struct piece *piece = piece_create(module);
    if (!(status = create_bodiless(piece, name, space))) {
        piece->extras->miss = miss;
        piece->extras->miss_user = user;
        status = names_define(piece, &(struct export){.name = name, .address = (uintptr_t)stub_of(piece)}, 1);
    }
    void *unwanted;
    status = finish(piece, status, out ? out : &unwanted);
    loader_unlock();
    return status;
}

/*
 * Source paths are as the compiler was given them, so two may name one file, and one may name two files. A unit is
 * therefore matched by the symbols that it defines.
 */
#include "control/patch/sources.h"

#include "base/error.h"
#include "loader/module/lifetime.h"
#include "loader/module/linked_module.h"

#include <string.h>

static bool may_have_loaded_units(const struct thaw_module *module) {
    const struct piece *piece = module->pieces;
    while (piece && !(piece->extras && piece->extras->loaded_units.size))
        piece = piece->older;
    return module->state == MODULE_LIVE && !module->loading_thread && (piece || module->linked);
}

static int read_modules(struct sources *sources) {
    int status = register_all_linked();
    loader_lock();
    for (struct thaw_module *module = newest_module(); !status && module; module = module->older) {
        if (!may_have_loaded_units(module))
            continue;
        struct loaded_units *loaded_units = BUFFER_PUSH(&sources->modules, struct loaded_units);
        if (loaded_units)
            module_hold(loaded_units->module = module);
        else
            status = fail_out_of_memory();
    }
    loader_unlock();
    FOR_EACH (struct loaded_units, loaded_units, &sources->modules)
        if (!status)
            status = loaded_units_read(loaded_units->module, loaded_units);
    return status;
}

static const char *name_in(const struct unit *unit, uint32_t index) {
    return index < unit->method_count ? unit->methods[index].name : unit->variables[index - unit->method_count].name;
}

/* How likely it is that `unit`, whose names are given, is `old` rebuilt. 0 rules it out. */
static uint64_t likeness(const struct unit *unit, const struct name_map *names, const struct unit *old) {
    if (old->id == unit->id)
        return UINT64_MAX;
    uint64_t shared = 0, old_count = (uint64_t)old->method_count + old->variable_count;
    for (uint32_t i = 0; i < old_count; i++)
        shared += name_map_find(names, name_in(old, i), strlen(name_in(old, i))) != NAME_ABSENT;
    bool has_same_file = !strcmp(basename(old->source), basename(unit->source));
    if (has_same_file ? !shared && old_count : shared < 2 || 2 * shared <= old_count || 2 * shared <= names->count)
        return 0;
    return (uint64_t)has_same_file << 40 | shared << 1 | !strcmp(old->source, unit->source);
}

static int find_running_unit(const struct sources *sources, struct source *source) {
    const struct unit *unit = source_unit(source), *rival = NULL;
    struct name_map names = {0};
    for (uint32_t i = 0; i < unit->method_count + unit->variable_count; i++)
        name_map_add(&names, name_in(unit, i), strlen(name_in(unit, i)), i);
    uint64_t best = 0;
    FOR_EACH (const struct loaded_units, loaded_units, &sources->modules) {
        FOR_EACH (const struct loaded_unit, loaded_unit, &loaded_units->list) {
            uint64_t score = loaded_unit->is_superseded ? 0 : likeness(unit, &names, loaded_unit->unit);
            if (score > best) {
                best = score;
                source->running = loaded_unit->unit;
                rival = NULL;
            } else if (score && score == best && loaded_unit->unit->id != source->running->id) {
                rival = loaded_unit->unit;
            }
        }
    }
    int status = names.failed ? fail_out_of_memory() : 0;
    name_map_free(&names);
    if (!status && rival)
        return fail(THAW_EINVAL, "%s: the process has two different builds of %s, and it could replace either",
                    source->given.name, rival->source);
    return status;
}

/* -flto may have inlined a function into any merged file, or changed its calling convention, so no part of such a
 * module can be patched, not even a file that was left out of the merge. */
static int check_not_merged(const struct sources *sources, const struct source *source) {
    FOR_EACH (const struct loaded_units, module, &sources->modules) {
        bool has_source = source_loaded_unit(source, module);
        if (source->running && !has_source)
            continue;
        FOR_EACH (const struct loaded_unit, loaded_unit, &module->list)
            if (unit_has_merged(loaded_unit->unit, has_source ? NULL : source_unit(source)->source))
                return fail(THAW_EUNSUPPORTED,
                            "%s: %s is part of a module that -flto has optimised as a whole; to patch a program, build "
                            "it without -flto",
                            source->given.name, source_unit(source)->source);
    }
    return 0;
}

static int add_source(struct sources *sources, struct control_object given) {
    struct source *source = BUFFER_PUSH(&sources->list, struct source);
    if (!source)
        return fail_out_of_memory();
    source->given = given;
    int status = object_open(given.name, given.bytes, given.size, &source->object);
    if (!status && source->object.units.count != 1)
        return fail(THAW_EUNSUPPORTED, "%s: it was made from several objects; give those instead", given.name);
    for (uint32_t i = 0; !status && i < source_unit(source)->method_count; i++)
        if (source_unit(source)->methods[i].flags & UNIT_DEFERRED)
            return fail(THAW_EUNSUPPORTED, "%s: it was compiled lazily; make the object with 'thaw compile'",
                        given.name);
    if (status || (status = find_running_unit(sources, source)) || (status = check_not_merged(sources, source)))
        return status;
    FOR_EACH (const struct source, other, &sources->list) {
        if (other == source || !source->running || other->running != source->running)
            continue;
        if (source_unit(other)->id != source_unit(source)->id)
            return fail(THAW_EINVAL, "%s: it and %s are both builds of %s; give one of them", given.name,
                        other->given.name, source->running->source);
        object_close(&source->object);
        sources->list.size -= sizeof *source;
        break;
    }
    return 0;
}

int sources_find(const struct control_request *request, struct sources *out) {
    *out = (struct sources){0};
    int status = read_modules(out);
    struct reader items = request->items;
    for (uint32_t i = 0; !status && i < request->count; i++)
        status = add_source(out, control_read_object(&items));
    return status;
}

void sources_free(struct sources *sources) {
    FOR_EACH (struct source, source, &sources->list)
        object_close(&source->object);
    FOR_EACH (struct loaded_units, loaded_units, &sources->modules) {
        loaded_units_free(loaded_units);
        loader_lock();
        module_release(loaded_units->module);
        loader_unlock();
    }
    buffer_free(&sources->list);
    buffer_free(&sources->modules);
}

const struct loaded_unit *source_loaded_unit(const struct source *source, const struct loaded_units *loaded_units) {
    const struct loaded_unit *loaded_unit =
        source->running ? loaded_unit_with_id(loaded_units, source->running->id) : NULL;
    return loaded_unit && !loaded_unit->is_superseded ? loaded_unit : NULL;
}

const struct unit *source_given_for(const struct sources *sources, const struct loaded_unit *loaded_unit) {
    FOR_EACH (const struct source, source, &sources->list)
        if (source->running && source->running->id == loaded_unit->unit->id)
            return source_unit(source);
    return NULL;
}

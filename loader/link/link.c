#include "loader/link/link.h"

#include "loader/input/library.h"
#include "loader/join/join.h"
#include "loader/module/lifetime.h"
#include "loader/module/names.h"
#include "loader/space/space.h"

#include <stdlib.h>

static int write_drafts(struct link *link) {
    static const enum area_kind written[] = {AREA_STUBS, AREA_CONSTANTS, AREA_PINNED};
    struct pager_write writes[COUNT_OF(written)];
    for (size_t i = 0; i < COUNT_OF(written); i++) {
        const struct area *area = &link->areas[written[i]];
        writes[i] = (struct pager_write){area->address, area->bytes, area->size};
    }
    return pager_status(pager_write_all(link->piece->pager, writes, COUNT_OF(writes)), link_name(link));
}

int link_draft(struct link *link) {
    static int (*const passes[])(struct link *) = {
        /* What is needed, and where it will lie. */
        find_uses,
        bind_to_module,
        lay_out,
        leave_spare_tls,
        lay_out_frames,
        resolve_imports,
        reserve_indirection,
        plan_veneers,
        /* From here on there are addresses. */
        reserve_areas,
        assign_addresses,
        relocate_table,
        find_methods,
        bind_entries,
        relocate_rest,
        write_veneers,
        reverse_older_lists,
        relocate_frames,
        complete_bodies,
        describe_piece,
        remember_units,
        keep_dwarf,
        /* From here on there is code. */
        write_drafts,
        describe_pinned_frames,
    };
    int status = module_space(link->piece->module, &link->space);
    for (size_t i = 0; !status && i < COUNT_OF(passes); i++)
        status = passes[i](link);
    return status;
}

void link_shrink(struct link *link) {
    FOR_EACH (struct input *, input, &link->inputs) {
        unit_list_free(&(*input)->object.units);
        sparse_copy_shrink((*input)->object.copy);
    }
    /* Calls in the bodies are bound by reading the stubs, so that draft stays. */
    free(link->areas[AREA_CONSTANTS].bytes);
    free(link->areas[AREA_PINNED].bytes);
    link->areas[AREA_CONSTANTS].bytes = link->areas[AREA_PINNED].bytes = NULL;
    buffer_free(&link->frames);
    buffer_free(&link->sources);
}

int link_install(struct link *link) {
    int status = link_check_files(link, define_bodies(link));
    if (!status)
        pager_announce_table(link->piece->pager);
    return status;
}

int link_check_files(const struct link *link, int status) {
    FOR_EACH (struct input *, input, &link->inputs) {
        int failure = *input ? sparse_copy_check((*input)->object.copy) : 0;
        if (failure)
            return failure;
    }
    return status;
}

int link_attach(struct link *link) {
    struct thaw_module *module = link->piece->module, **imported = BUFFER_ITEMS(&link->imported, struct thaw_module *);
    size_t count = BUFFER_COUNT(&link->imported, struct thaw_module *), used = 0;
    int status = 0;
    loader_lock();
    if ((link->must_be_redone = !link->join && names_missed_definition(link->piece)))
        status = THAW_ESYMBOL;
    while (!status && used < count && !(status = module_use(module, imported[used])))
        used++;
    if (!status)
        status = piece_attach(link->piece);
    while (status && used)
        module_stop_using(module, imported[--used]);
    /* Without memory for the claim, the module is held for good. */
    FOR_EACH (struct thaw_module *, dependant, &link->dependants)
        if (!status && module_use(*dependant, module))
            module_hold(module);
    loader_unlock();
    return status;
}

static void free_input(struct input *input) {
    if (!input)
        return;
    object_close(&input->object);
    free(input->sections);
    free(input->symbols);
    free(input);
}

void link_free(struct link *link) {
    loader_lock();
    FOR_EACH (struct thaw_module *, module, &link->imported)
        module_release(*module);
    loader_unlock();
    FOR_EACH (struct input *, input, &link->inputs)
        free_input(*input);
    FOR_EACH (struct symbol *, symbol, &link->symbols)
        free(*symbol);
    for (size_t i = 0; i < AREA_COUNT; i++)
        if (is_draft(i))
            free(link->areas[i].bytes);
    struct buffer *buffers[] = {&link->inputs,      &link->sections, &link->globals, &link->imported,
                                &link->named_spans, &link->frames,   &link->sources, &link->ifuncs,
                                &link->dependants,  &link->veneers,  &link->symbols};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_free(buffers[i]);
    libraries_close(&link->libraries);
    name_map_free(&link->global_names);
    name_map_free(&link->comdats);
    free(link->plans);
    free(link->plans_by_body);
    free(link->sites);
}

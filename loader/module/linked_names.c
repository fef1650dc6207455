/* A name is inflated from the facts when it is first asked for. The copies lie in lists that only grow, with no lock.
 */
#include "loader/module/linked_names.h"

#include "format/facts.h"
#include "format/linked.h"
#include "loader/module/module.h"

#include <stdatomic.h>
#include <string.h>

enum { LIST_COUNT = 512 };

/* The facts' header stands for the module, so one that is opened again finds its names. */
struct copied_name {
    struct copied_name *next;
    struct facts_header module;
    uint32_t index;
    char text[];
};

static _Atomic(struct copied_name *) lists[LIST_COUNT];

static struct copied_name *copy_name(struct fact_reader *reader, uint32_t index) {
    struct copied_name *copy = NULL;
    struct method_fact fact;
    struct method_name name;
    if (!(reader->room = pager_allocate(reader->room_size, 1)))
        return NULL;
    if (facts_find(reader, index, &fact, &name) &&
        (copy = pager_allocate(sizeof *copy + strlen(name.name) + 1, _Alignof(struct copied_name)))) {
        *copy = (struct copied_name){.module = reader->header, .index = index};
        memcpy(copy->text, name.name, strlen(name.name));
    }
    pager_release(reader->room, reader->room_size);
    return copy;
}

const char *linked_method_name(const struct method_info *info) {
    /* This takes no lock: the caller found one of the module's bodies in its zone, so the table is already set up. */
    const struct linked_header *header = table_info_of(info->table).header;
    struct fact_reader reader = fact_reader_over(linked_facts(header), header->facts.size);
    _Atomic(struct copied_name *) *list = &lists[info->index % LIST_COUNT];
    struct copied_name *copy = *list;
    while (copy && (copy->index != info->index || memcmp(&copy->module, &reader.header, sizeof copy->module) != 0))
        copy = copy->next;
    if (copy)
        return copy->text;
    if (!(copy = copy_name(&reader, info->index)))
        return "";
    while (!atomic_compare_exchange_weak(list, &copy->next, copy)) {
    }
    return copy->text;
}

/* Gives every section a place in an area, and then every area its memory. */
#include "loader/link/link.h"

#include "base/error.h"
#include "base/strings.h"
#include "format/linked.h"
#include "loader/space/space.h"
#include "loader/upcalls.h"

#include <stdlib.h>
#include <string.h>

enum { DEFAULT_PRIORITY = 65536, CODE_FILL = 0xcc };

static const enum area_kind area_of_role[] = {
    [ROLE_ENTRIES] = AREA_DATA,
    [ROLE_STUBS] = AREA_STUBS,
    [ROLE_BODIES] = AREA_BODIES,
    [ROLE_LABELS] = AREA_ATTACHMENTS,
    [ROLE_PINNED] = AREA_PINNED,
    [ROLE_CONSTANTS] = AREA_CONSTANTS,
    [ROLE_DATA] = AREA_DATA,
    [ROLE_TLS_DATA] = AREA_TLS,
    [ROLE_TLS_ZEROS] = AREA_TLS,
    [ROLE_NAMED_CODE] = AREA_PINNED,
    [ROLE_NAMED_DATA] = AREA_DATA,
    [ROLE_CONSTRUCTORS] = AREA_CONSTANTS,
    [ROLE_DESTRUCTORS] = AREA_CONSTANTS,
    [ROLE_ZEROS] = AREA_DATA,
};

struct place area_reserve(struct link *link, enum area_kind kind, uint64_t size, uint64_t alignment) {
    struct area *area = &link->areas[kind];
    uint64_t offset = align_up(area->size, alignment);
    area->size = offset + size;
    if (alignment > area->alignment)
        area->alignment = alignment;
    return (struct place){kind, (uint32_t)offset};
}

static void place_section(struct link *link, struct section *section, uint64_t alignment) {
    section->place = area_reserve(link, area_of_role[section->role], section->source->size, alignment);
    link->has_variables |= section->source->size && section->place.area == AREA_DATA && section->role != ROLE_ENTRIES;
}

static int place_role(struct link *link, enum role role) {
    FOR_EACH (struct section *, each, &link->sections) {
        struct section *section = *each;
        if (section->role != role)
            continue;
        if (role == ROLE_ENTRIES && section->source->size % sizeof(struct entry))
            return object_damaged(&section->input->object, "its table holds part of an entry");
        place_section(link, section, role == ROLE_ENTRIES ? sizeof(struct entry) : section->source->alignment);
    }
    return 0;
}

static bool is_older_list(const struct section *section) {
    return !strstr(section->source->name, "_array");
}

/* From a name such as .init_array.00101. The older .ctors and .dtors count downwards. */
static long priority_of(const struct section *section) {
    const char *name = section->source->name, *dot = strchr(name + 1, '.');
    if (starts_with(name, ".preinit"))
        return -1;
    if (!dot)
        return DEFAULT_PRIORITY;
    long number = strtol(dot + 1, NULL, 10) & 0xffff;
    return is_older_list(section) ? 0xffff - number : number;
}

/* The items point into link->sections, so their order is that of the inputs. */
static int compare_sections(const void *left, const void *right) {
    struct section *const *a = *(struct section * *const *)left, *const *b = *(struct section * *const *)right;
    long order = (long)(*a)->role - (long)(*b)->role;
    if (!order && (*a)->role >= ROLE_CONSTRUCTORS)
        order = priority_of(*a) - priority_of(*b);
    else if (!order)
        order = strcmp((*a)->source->name, (*b)->source->name);
    if (!order)
        order = a - b;
    return (order > 0) - (order < 0);
}

static int place_functions(struct link *link, struct section *section) {
    struct function_list *list = section->role == ROLE_CONSTRUCTORS ? &link->constructors : &link->destructors;
    if (section->source->size != section->source->relocation_count * sizeof(void *))
        return object_damaged(&section->input->object, "a list of constructors or destructors is malformed");
    place_section(link, section, sizeof(void *));
    if (!list->count)
        list->place = section->place;
    list->count += (uint32_t)section->source->relocation_count;
    if (priority_of(section) < DEFAULT_PRIORITY)
        list->prioritised_count = list->count;
    if (priority_of(section) < 0)
        list->preinit_count = list->count;
    return 0;
}

/* A .ctors or .dtors section runs the other way round from the array that it joins. */
int reverse_older_lists(struct link *link) {
    FOR_EACH (struct section *, each, &link->sections) {
        if (((*each)->role != ROLE_CONSTRUCTORS && (*each)->role != ROLE_DESTRUCTORS) || !is_older_list(*each))
            continue;
        uint64_t *list = (uint64_t *)bytes_of(link, (*each)->place);
        for (size_t low = 0, high = (*each)->source->relocation_count; low + 1 < high; low++) {
            uint64_t first = list[low];
            list[low] = list[--high];
            list[high] = first;
        }
    }
    return 0;
}

static int place_named(struct link *link, struct section *section) {
    place_section(link, section, section->source->alignment);
    size_t count = BUFFER_COUNT(&link->named_spans, struct named_span);
    struct named_span *span = count ? &BUFFER_ITEMS(&link->named_spans, struct named_span)[count - 1] : NULL;
    if (!span || span->place.area != section->place.area || strcmp(span->name, section->source->name) != 0) {
        if (!(span = BUFFER_PUSH(&link->named_spans, struct named_span)))
            return fail_out_of_memory();
        *span = (struct named_span){section->source->name, section->place, 0};
    }
    span->size = section->place.offset + section->source->size - span->place.offset;
    return 0;
}

static int place_sorted(struct link *link) {
    struct buffer sorted = {0};
    FOR_EACH (struct section *, each, &link->sections)
        if ((*each)->role >= ROLE_NAMED_CODE && (*each)->role <= ROLE_DESTRUCTORS)
            buffer_append(&sorted, &each, sizeof each);
    int status = sorted.failed ? fail_out_of_memory() : 0;
    if (sorted.size)
        qsort(sorted.bytes, BUFFER_COUNT(&sorted, struct section **), sizeof(struct section **), compare_sections);
    FOR_EACH (struct section **, each, &sorted)
        if (!status)
            status = (**each)->role >= ROLE_CONSTRUCTORS ? place_functions(link, **each) : place_named(link, **each);
    buffer_free(&sorted);
    return status;
}

/* A draft takes real memory, so a small file must not be able to ask for a large one by size or alignment. */
static int check_draft(const struct section *section) {
    const struct object_section *source = section->source;
    const struct object *object = &section->input->object;
    if (section->role == ROLE_FRAMES || (section->role != ROLE_BODIES && !is_draft(area_of_role[section->role])))
        return 0;
    if (source->alignment > CODE_ALIGNMENT_LIMIT && source->alignment > object->size)
        return fail(THAW_ELIMIT, "%s: %s is aligned to more than %d MiB and than the size of its file; ask for less",
                    object->file, source->name, CODE_ALIGNMENT_LIMIT >> 20);
    return source->bytes ? 0 : object_damaged(object, "a section of code or constants has no contents");
}

/* Refuses .init and .fini. They hold fragments of a function whose start and end are in cc's start-up files. */
static int check_is_whole(const struct section *section) {
    const struct object_section *source = section->source;
    if (section->role <= ROLE_BODIES || !source->size ||
        (strcmp(source->name, ".init") != 0 && strcmp(source->name, ".fini") != 0))
        return 0;
    return fail(THAW_EUNSUPPORTED, "%s: has code in %s, which would never run; make it a constructor or a destructor",
                section->input->object.file, source->name);
}

static uint64_t room_for(const struct link *link, enum area_kind kind) {
    return link->areas[kind].size + link->areas[kind].alignment;
}

/* Common symbols get their places later. */
static uint64_t room_for_commons(const struct link *link) {
    uint64_t room = 0;
    FOR_EACH (struct symbol *, symbol, &link->globals)
        if ((*symbol)->kind == SYMBOL_COMMON)
            room += (*symbol)->source->size + (*symbol)->common_alignment;
    return room;
}

/* The pieces of a module must reach each other, so one that joins a wide module is wide too. */
static int choose_space(struct link *link) {
    struct thaw_module *module = link->piece->module;
    struct space_needs needs = {.code = room_for(link, AREA_BODIES) + room_for(link, AREA_ATTACHMENTS) +
                                        room_for(link, AREA_PINNED) + (uint64_t)link->method_count * ZONE_GRANULE,
                                .stubs = room_for(link, AREA_STUBS),
                                .constants = room_for(link, AREA_CONSTANTS),
                                .data = room_for(link, AREA_DATA) + room_for_commons(link)};
    if (module->linked || !(needs_wide_space(needs) || module->is_wide))
        return 0;
    int status = wide_space(link_name(link), needs, &link->space);
    if (!status && link->piece->is_first_load)
        module->is_wide = true;
    return status;
}

int lay_out(struct link *link) {
    unsigned roles = 0;
    FOR_EACH (struct section *, each, &link->sections) {
        roles |= 1U << (*each)->role;
        int status = check_draft(*each);
        if (status || (status = check_is_whole(*each)))
            return status;
    }
    for (size_t i = 0; i < AREA_COUNT; i++)
        link->areas[i].alignment = 1;
    for (enum role role = ROLE_ENTRIES; role < ROLE_NAMED_CODE; role++) {
        int status = roles >> role & 1 ? place_role(link, role) : 0;
        if (status)
            return status;
        if (role == ROLE_ENTRIES)
            link->method_count = (uint32_t)(link->areas[AREA_DATA].size / sizeof(struct entry));
        else if (role == ROLE_TLS_DATA)
            link->tls_initial_size = link->areas[AREA_TLS].size;
    }
    int status = link->method_count > METHOD_COUNT_LIMIT ? fail_too_many_methods(link_name(link)) : place_sorted(link);
    link->initialised_size = link->areas[AREA_DATA].size;
    if (!status)
        status = place_role(link, ROLE_ZEROS);
    return status ? status : choose_space(link);
}

const struct named_span *find_named_span(const struct link *link, const char *name) {
    FOR_EACH (const struct named_span, span, &link->named_spans)
        if (!strcmp(span->name, name))
            return span;
    return NULL;
}

static void *compile_missed(void *user, struct method *missed) {
    return upcalls.compile_missed(user, missed);
}

static int create_table(struct link *link) {
    static const struct table_hooks hooks = {record_compress, compile_missed};
    _Static_assert(AREA_STUBS == (int)PART_STUBS && AREA_CONSTANTS == (int)PART_CONSTANTS &&
                       AREA_DATA == (int)PART_DATA,
                   "the first areas are the pager's parts");
    struct table_plan plan = {.method_count = link->method_count, .hooks = &hooks, .user = link->piece};
    for (size_t i = 0; i < PART_COUNT; i++) {
        plan.parts[i].size = link->areas[i].size;
        plan.parts[i].alignment = link->areas[i].alignment;
    }
    int status = pager_create_table(link->space, &plan, &link->piece->pager);
    for (enum table_part part = 0; !status && part < PART_COUNT; part++)
        link->areas[part].address = (uintptr_t)pager_table_part(link->piece->pager, part);
    struct area *pinned = &link->areas[AREA_PINNED];
    if (!status && pinned->size)
        status = pager_place_pinned(link->piece->pager, link->method_count, pinned->size, pinned->alignment,
                                    link->pinned_frame_count, &pinned->address);
    return pager_status(status, link_name(link));
}

static int create_tls(struct link *link) {
    const struct area *area = &link->areas[AREA_TLS];
    if (!area->size && !link->needs_own_tls_index && area->alignment == 1)
        return 0;
    struct piece_extras *extras = piece_extras(link->piece);
    if (!extras)
        return fail_out_of_memory();
    int status = tls_create(link_name(link), area->size, area->alignment, link->tls_initial_size, &extras->tls);
    if (!status)
        link->areas[AREA_TLS].bytes = tls_initial_bytes(extras->tls);
    return status;
}

static int create_drafts(struct link *link) {
    for (size_t i = 0; i < AREA_COUNT; i++) {
        struct area *area = &link->areas[i];
        if (!is_draft(i))
            continue;
        if (!(area->bytes = allocate_array(area->size, 1)))
            return fail_out_of_memory();
        if (i == AREA_STUBS || i == AREA_PINNED)
            memset(area->bytes, CODE_FILL, area->size);
    }
    return 0;
}

int reserve_areas(struct link *link) {
    for (size_t i = 0; i < AREA_COUNT; i++)
        if (link->areas[i].size >= OBJECT_SECTION_LIMIT)
            return fail(THAW_ELIMIT, "%s: its code or data takes 2 GiB or more; allocate large arrays at run time",
                        link_name(link));
    int status = create_table(link);
    if (!status)
        status = create_tls(link);
    if (!status)
        status = create_drafts(link);
    if (status)
        return status;
    link->areas[AREA_DATA].bytes = (uint8_t *)link->areas[AREA_DATA].address;
    /* This fictitious address lies outside the zone, so that a stale copy on the stack keeps no body from being
     * freed. */
    link->areas[AREA_BODIES].address = align_up(link->areas[AREA_DATA].address, link->areas[AREA_BODIES].alignment);
    link->areas[AREA_ATTACHMENTS].address = align_up(link->areas[AREA_BODIES].address + link->areas[AREA_BODIES].size,
                                                     link->areas[AREA_ATTACHMENTS].alignment);
    prefault(link->areas[AREA_DATA].bytes, link->initialised_size);
    FOR_EACH (struct section *, each, &link->sections) {
        const struct object_section *source = (*each)->source;
        if (source->bytes && source->size && (*each)->role != ROLE_FRAMES && (*each)->role != ROLE_BODIES)
            memcpy(bytes_of(link, (*each)->place), source->bytes, source->size);
    }
    return 0;
}

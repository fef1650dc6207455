/* Pairs each entry with its stub, its body and its unit's description, and hands the bodies to the pager. */
#include "loader/link/link.h"

#include "base/error.h"
#include "format/body/dictionary.h"
#include "loader/space/space.h"

#include <stdlib.h>
#include <string.h>

enum { STUB_DISPLACEMENT = 2, SITE_SIZE_LIMIT = 5 };

static struct entry *table_of(const struct link *link) {
    return (struct entry *)link->areas[AREA_DATA].address;
}

static struct body_part draft_at(const struct link *link, uintptr_t address) {
    const struct area *bodies = &link->areas[AREA_BODIES];
    return (struct body_part){bodies->bytes + (address - bodies->address), address};
}

static int read_entries(struct link *link, const struct section *section) {
    const struct object *object = &section->input->object;
    size_t first = section->place.offset / sizeof(struct entry), count = section->source->size / sizeof(struct entry);
    for (size_t i = first; i < first + count; i++) {
        struct entry entry = table_of(link)[i];
        struct catalog_source *source = &BUFFER_ITEMS(&link->sources, struct catalog_source)[i];
        const struct unit_method *method = source->method = unit_list_find(&object->units, entry.arg, &source->unit);
        if (!method || method->pin || !method->size ||
            !area_holds(&link->areas[AREA_BODIES], entry.target, method->size))
            return object_damaged(object, "an entry does not match its method");
        source->name = method->name;
        link->plans[i].body = (struct body_view){
            .shape = {.code_size = method->size, .label_count = method->label_count, .align_log2 = method->align_log2},
            .place.code = draft_at(link, entry.target),
        };
        table_of(link)[i] = (struct entry){0};
    }
    return 0;
}

/* Each relocation in a section of stubs is that of one stub's jump. */
static int read_stubs(struct link *link, const struct section *section) {
    const struct object *object = &section->input->object;
    for (size_t i = 0; i < section->source->relocation_count; i++) {
        struct object_relocation relocation = relocation_at(section, i);
        if (relocation.type == R_X86_64_NONE)
            continue;
        if (relocation.how->size != sizeof(uint32_t) || relocation.offset < STUB_CALL_SIZE + STUB_DISPLACEMENT)
            return object_damaged(object, "a stub is malformed");
        struct place place = {AREA_STUBS, section->place.offset + relocation.offset - STUB_DISPLACEMENT};
        uint8_t *stub = bytes_of(link, place);
        uint64_t offset = stub_entry_address(stub, address_of(link, place)) - (uintptr_t)table_of(link);
        uint64_t index = offset / sizeof(struct entry);
        if (!stub_has_jump(stub) || offset % sizeof(struct entry) || index >= link->method_count ||
            link->plans[index].stub)
            return object_damaged(object, "a stub does not match its entry");
        link->plans[index].stub = address_of(link, place);
        stub_write_call(stub, address_of(link, place), pager_space_thunk(link->space));
    }
    return 0;
}

static int compare_bodies(const void *left, const void *right) {
    uintptr_t a = (*(struct method_plan *const *)left)->body.place.code.address;
    uintptr_t b = (*(struct method_plan *const *)right)->body.place.code.address;
    return (a > b) - (a < b);
}

int find_methods(struct link *link) {
    link->plans = calloc(link->method_count + 1, sizeof *link->plans);
    link->plans_by_body = calloc(link->method_count + 1, sizeof(struct method_plan *));
    if (!link->plans || !link->plans_by_body ||
        !buffer_extend(&link->sources, link->method_count * sizeof(struct catalog_source)))
        return fail_out_of_memory();
    int status = 0;
    FOR_EACH (struct section *, each, &link->sections) {
        if (!status && (*each)->role == ROLE_ENTRIES)
            status = read_entries(link, *each);
        else if (!status && (*each)->role == ROLE_STUBS)
            status = read_stubs(link, *each);
    }
    for (uint32_t i = 0; !status && i < link->method_count; i++) {
        link->plans_by_body[i] = &link->plans[i];
        if (!link->plans[i].stub)
            status = pager_status(THAW_EFORMAT, link_name(link));
    }
    if (!status)
        qsort(link->plans_by_body, link->method_count, sizeof(struct method_plan *), compare_bodies);
    return status;
}

struct method_plan *method_with_body(const struct link *link, uintptr_t address) {
    struct method_plan wanted = {.body.place.code.address = address}, *key = &wanted;
    struct method_plan **found =
        bsearch(&key, link->plans_by_body, link->method_count, sizeof(struct method_plan *), compare_bodies);
    return found ? *found : NULL;
}

/* The last four bytes of a body with address-taken labels hold the distance to its table of labels. */
static bool find_labels(const struct link *link, struct body_view *body) {
    if (body->shape.code_size < sizeof(uint32_t))
        return false;
    uint32_t offset = body->shape.code_size - (uint32_t)sizeof(uint32_t);
    uintptr_t labels = body->place.code.address + offset + (uintptr_t)(int32_t)load32(body->place.code.bytes + offset);
    if (!area_holds(&link->areas[AREA_BODIES], labels, (uint64_t)body->shape.label_count * sizeof(uint64_t)))
        return false;
    body->place.labels = draft_at(link, labels);
    return true;
}

int complete_bodies(struct link *link) {
    const struct catalog_source *sources = BUFFER_ITEMS(&link->sources, struct catalog_source);
    size_t site_count = 0;
    for (uint32_t i = 0; i < link->method_count; i++)
        site_count += sources[i].method->site_count;
    uint8_t *next = link->sites = malloc(site_count * SITE_SIZE_LIMIT + 1);
    if (!next)
        return fail_out_of_memory();
    for (uint32_t i = 0; i < link->method_count; i++) {
        struct body_view *body = &link->plans[i].body;
        const struct unit_method *method = sources[i].method;
        if (method->label_count && !find_labels(link, body))
            return pager_status(THAW_EFORMAT, link_name(link));
        body->sites = next;
        for (uint32_t j = 0; j < method->site_count; j++)
            next = put_site(next, j ? method->sites[j - 1].offset : 0, method->sites[j].offset,
                            method->sites[j].to_labels);
        body->sites_size = (size_t)(next - body->sites);
    }
    return 0;
}

/* Bodies compress well enough without a dictionary, so any failure here just leaves it out. */
static void train_dictionary(const struct link *link) {
    struct buffer tokens = {0}, sizes = {0}, dictionary = {0};
    for (uint32_t i = 0; i < link->method_count; i++) {
        size_t before = tokens.size;
        uint8_t *room = buffer_extend(&tokens, record_token_bound(&link->plans[i].body.shape));
        size_t size = room ? record_encode(&link->plans[i].body, (uintptr_t)table_of(link), room) : 0;
        tokens.size = before + size;
        buffer_append32(&sizes, (uint32_t)size);
    }
    size_t capacity = tokens.failed || sizes.failed ? 0 : dictionary_size_for(tokens.size);
    if (capacity && buffer_extend(&dictionary, capacity)) {
        struct samples samples = {tokens.bytes, BUFFER_ITEMS(&sizes, uint32_t), link->method_count};
        if (dictionary_train(samples, dictionary.bytes, &capacity) && capacity)
            pager_set_dictionary(link->piece->pager, (struct dictionary){dictionary.bytes, capacity});
    }
    buffer_free(&tokens);
    buffer_free(&sizes);
    buffer_free(&dictionary);
}

int define_bodies(struct link *link) {
    for (uint32_t i = 0; i < link->method_count; i++)
        if (BUFFER_ITEMS(&link->sources, struct catalog_source)[i].method->flags & UNIT_DEFERRED)
            link->plans[i].body = (struct body_view){0};
    if (link->method_count > 1 && pager_starts_evicted(link->areas[AREA_BODIES].size))
        train_dictionary(link);
    return pager_status(pager_define_methods(link->piece->pager, link->plans), link_name(link));
}

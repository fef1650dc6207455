/* Pairs each entry with its stub, its body and its unit's description, and hands the bodies to the pager. */
#include "loader/link/link.h"
#include "loader/program/raw_calls.h"

#include "base/error.h"
#include "format/body/dictionary.h"
#include "loader/space/space.h"

#include <stdlib.h>
#include <string.h>

enum { STUB_DISPLACEMENT = 2, SITE_SIZE_LIMIT = 5, BATCH_SIZE = 48 << 10 };

static struct entry *table_of(const struct link *link) {
    return (struct entry *)link->areas[AREA_DATA].address;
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
            .place.code.address = entry.target,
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
        struct place place = {AREA_STUBS, section->place.offset + (uint32_t)relocation.offset - STUB_DISPLACEMENT};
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

static uintptr_t address_of_body(const struct method_plan *plan) {
    return plan->body.place.code.address;
}

static int compare_bodies(const void *left, const void *right) {
    uintptr_t a = address_of_body(*(struct method_plan *const *)left);
    uintptr_t b = address_of_body(*(struct method_plan *const *)right);
    return (a > b) - (a < b);
}

static int sort_bodies(struct link *link) {
    uint32_t sorted = 1;
    while (sorted < link->method_count &&
           address_of_body(&link->plans[sorted - 1]) < address_of_body(&link->plans[sorted]))
        sorted++;
    if (sorted >= link->method_count)
        return 0;
    if (!(link->plans_by_body = calloc(link->method_count, sizeof(struct method_plan *))))
        return fail_out_of_memory();
    for (uint32_t i = 0; i < link->method_count; i++)
        link->plans_by_body[i] = &link->plans[i];
    qsort(link->plans_by_body, link->method_count, sizeof(struct method_plan *), compare_bodies);
    return 0;
}

int find_methods(struct link *link) {
    link->plans = allocate_array(link->method_count, sizeof *link->plans);
    if (!link->plans || !buffer_extend(&link->sources, link->method_count * sizeof(struct catalog_source)))
        return fail_out_of_memory();
    int status = 0;
    FOR_EACH (struct section *, each, &link->sections) {
        if (!status && (*each)->role == ROLE_ENTRIES)
            status = read_entries(link, *each);
        else if (!status && (*each)->role == ROLE_STUBS)
            status = read_stubs(link, *each);
    }
    for (uint32_t i = 0; !status && i < link->method_count; i++)
        if (!link->plans[i].stub)
            status = pager_status(THAW_EFORMAT, link_name(link));
    return status ? status : sort_bodies(link);
}

struct method_plan *method_with_body(const struct link *link, uintptr_t address) {
    for (uint32_t low = 0, high = link->method_count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        struct method_plan *plan = link->plans_by_body ? link->plans_by_body[middle] : &link->plans[middle];
        if (address_of_body(plan) == address)
            return plan;
        if (address_of_body(plan) < address)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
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
        body->sites = next;
        next = put_unit_sites(next, sources[i].method);
        body->sites_size = (size_t)(next - body->sites);
        if (sources[i].method->flags & UNIT_DEFERRED)
            body->shape = (struct body_shape){0};
    }
    return 0;
}

/* ---- Handing the bodies over. They are read and relocated a batch at a time, so that they take no memory twice. ----
 */

struct batches {
    struct link *link;
    size_t next_section; /* in link->sections */
    struct buffer bytes;
    int status;
};

/* The last four bytes of a body with address-taken labels hold the distance to its table of labels. */
static bool find_labels(const struct link *link, struct body_view *body) {
    const struct area *attachments = &link->areas[AREA_ATTACHMENTS];
    uint32_t offset = body->shape.code_size - (uint32_t)sizeof(uint32_t); /* the unit has been checked for this */
    uintptr_t labels = body->place.code.address + offset + (uintptr_t)(int32_t)load32(body->place.code.bytes + offset);
    if (!area_holds(attachments, labels, (uint64_t)body->shape.label_count * sizeof(uint64_t)))
        return false;
    body->place.labels = (struct body_part){attachments->bytes + (labels - attachments->address), labels};
    return true;
}

/* Reads the next sections of bodies, and gives the addresses that they are for. If the bodies are in another order than
 * their methods, they all make one batch. */
static int read_batch(struct batches *batches, struct area *out) {
    struct link *link = batches->link;
    struct section **sections = BUFFER_ITEMS(&link->sections, struct section *);
    size_t count = BUFFER_COUNT(&link->sections, struct section *), limit = link->plans_by_body ? SIZE_MAX : BATCH_SIZE;
    batches->bytes.size = 0;
    for (; batches->next_section < count; batches->next_section++) {
        const struct section *section = sections[batches->next_section];
        if (section->role != ROLE_BODIES)
            continue;
        if (!batches->bytes.size)
            out->address = address_of(link, section->place);
        size_t offset = address_of(link, section->place) - out->address, size = section->source->size;
        if (batches->bytes.size && offset + size > limit)
            break;
        buffer_extend(&batches->bytes, offset - batches->bytes.size);
        uint8_t *room = buffer_make_room(&batches->bytes, size);
        int status = room ? relocate_bodies(link, section, room) : fail_out_of_memory();
        if (status)
            return status;
        raw_calls_scan_code(link, room, size);
    }
    *out = (struct area){.size = batches->bytes.size, .address = out->address, .bytes = batches->bytes.bytes};
    return 0;
}

/* Returns the end of the methods, from `first` on, whose bodies can now be read; or 0 after a failure. */
static uint32_t supply_bodies(void *user, uint32_t first) {
    struct batches *batches = user;
    struct link *link = batches->link;
    uint32_t end = first;
    for (struct area batch = {0}; end == first;) {
        if ((batches->status = read_batch(batches, &batch)))
            return 0;
        for (; end < link->method_count; end++) {
            struct body_view *body = &link->plans[end].body;
            if (!batch.size || !area_holds(&batch, body->place.code.address, body->shape.code_size))
                break;
            body->place.code.bytes = batch.bytes + (body->place.code.address - batch.address);
            if (body->shape.label_count && !find_labels(link, body))
                batch.size = 0;
        }
        if (!batch.size) {
            batches->status = pager_status(THAW_EFORMAT, link_name(link));
            return 0;
        }
    }
    return end;
}

/* Bodies compress well enough without a dictionary, so any failure here just leaves it out. */
static void train_dictionary(struct link *link) {
    struct batches batches = {.link = link};
    struct buffer tokens = {0}, sizes = {0}, dictionary = {0};
    for (uint32_t i = 0, end = 0; i < link->method_count && (i < end || (end = supply_bodies(&batches, i))); i++) {
        size_t before = tokens.size;
        uint8_t *room = buffer_extend(&tokens, record_token_bound(&link->plans[i].body.shape));
        bool has_body = room && link->plans[i].body.shape.code_size;
        size_t size = has_body ? record_encode(&link->plans[i].body, (uintptr_t)table_of(link), room) : 0;
        tokens.size = before + size;
        buffer_append32(&sizes, (uint32_t)size);
    }
    size_t capacity = batches.status || tokens.failed || sizes.failed ? 0 : dictionary_size_for(tokens.size);
    if (capacity && buffer_extend(&dictionary, capacity)) {
        struct samples samples = {tokens.bytes, BUFFER_ITEMS(&sizes, uint32_t), link->method_count};
        if (dictionary_train(samples, dictionary.bytes, &capacity) && capacity)
            pager_set_dictionary(link->piece->pager, (struct dictionary){dictionary.bytes, capacity});
    }
    buffer_free(&batches.bytes);
    buffer_free(&tokens);
    buffer_free(&sizes);
    buffer_free(&dictionary);
}

int define_bodies(struct link *link) {
    if (link->method_count > 1 &&
        pager_starts_evicted(link->areas[AREA_BODIES].size + link->areas[AREA_ATTACHMENTS].size))
        train_dictionary(link);
    struct batches batches = {.link = link};
    int status = pager_define_in_batches(link->piece->pager, link->plans, supply_bodies, &batches);
    buffer_free(&batches.bytes);
    return batches.status ? batches.status : pager_status(status, link_name(link));
}

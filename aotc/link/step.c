/*
 * The link step, which thaw-ld runs on the linker's output: it completes the stubs, binds calls to entries, and records
 * each body. The linker has resolved every symbol, and this step only finds where things landed. It needs neither
 * symbols nor relocations: a stub's jump leads to its entry, whose arg names the method and whose target is the body.
 */
#include "aotc/link/step.h"

#include "aotc/link/pointers.h"
#include "aotc/link/sites.h"
#include "aotc/link/symbols.h"
#include "base/error.h"
#include "format/eh_frame.h"

#include <stdlib.h>
#include <string.h>

/* The zone has room for every body several times over, since a superseded one stays while it is active. */
enum { ZONE_FACTOR = 4 };

/* The zone's slack, and as much again for the data that joins a module while it runs. mlockall() counts all address
 * space against a limit that is often 8 MiB, so a module that calls it gets less. */
enum { SPARE_SIZE = 8 << 20, SPARE_SIZE_IF_LOCKED = 512 << 10 };

struct step {
    const struct image *image;
    struct module_parts parts;
    const Elf64_Shdr *plts[4];
    uint8_t *table, *stubs, *bodies;
    uint64_t anchor;
    uint32_t method_count;
    struct pointers pointers;
    struct unwind_table unwind;
    struct facts_sections sections;
    struct unit_list units;

    uint64_t *stub_addresses; /* by method */
    struct method_fact *methods;
    uint64_t block_bytes; /* what all the bodies would take in the zone */
    struct buffer store, facts;
    struct buffer sites, labels, tokens; /* of the current method */
};

static int unexpected(const struct step *step, const char *what) {
    return fail(THAW_EUNSUPPORTED, "%s: %s; look for a linker option or a tool that rewrites code", step->image->file,
                what);
}

static uint8_t *loaded_bytes(const struct step *step, const Elf64_Shdr *section) {
    return image_at(step->image, section->sh_addr, section->sh_size);
}

static int read_units(struct step *step) {
    const struct image *image = step->image;
    const Elf64_Shdr *units = image_section(image, UNIT_SECTION), *places = image_section(image, MODULE_PLACES);
    if (!units || !section_file_size(units))
        return unexpected(step, "the description of its methods was removed");
    step->sections = (struct facts_sections){.units = image->bytes + units->sh_offset, .units_size = units->sh_size};
    if (places && section_file_size(places)) {
        step->sections.places = image->bytes + places->sh_offset;
        step->sections.places_size = places->sh_size;
    }
    return unit_list_parse(image->file, step->sections.units, step->sections.units_size, &step->units);
}

static int read_image(struct step *step) {
    static const char *const plt_names[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};
    int status = find_parts(step->image, &step->parts);
    if (status)
        return status;
    for (size_t i = 0; i < COUNT_OF(plt_names); i++)
        step->plts[i] = image_section(step->image, plt_names[i]);
    step->table = loaded_bytes(step, step->parts.table);
    step->stubs = loaded_bytes(step, step->parts.stubs);
    step->bodies = loaded_bytes(step, step->parts.bodies);
    if (!step->table || !step->stubs || !step->bodies || step->parts.table->sh_size % sizeof(struct entry))
        return unexpected(step, "its table is not made of entries");
    if (SECTION_COUNT(step->parts.table, struct entry) > METHOD_COUNT_LIMIT)
        return fail_too_many_methods(step->image->file);
    step->anchor = step->parts.table->sh_addr;
    step->method_count = (uint32_t)SECTION_COUNT(step->parts.table, struct entry);
    step->stub_addresses = calloc(step->method_count, sizeof *step->stub_addresses);
    step->methods = calloc(step->method_count, sizeof *step->methods);
    if (!step->stub_addresses || !step->methods)
        return fail_out_of_memory();
    if ((status = pointers_open(step->image, &step->pointers)) || (status = unwind_read(step->image, &step->unwind)))
        return status;
    return read_units(step);
}

/* ---- Stubs ---- */

/* The index of the method whose entry the jump at `address` goes through, or UINT32_MAX. */
static uint32_t method_of_jump(const struct step *step, uint64_t address) {
    if (!section_holds(step->parts.stubs, address, STUB_JUMP_SIZE))
        return UINT32_MAX;
    const uint8_t *jump = step->stubs + (address - step->parts.stubs->sh_addr);
    uint64_t offset = stub_entry_address(jump, address) - step->anchor;
    if (!stub_has_jump(jump) || offset % sizeof(struct entry) || offset >= step->parts.table->sh_size)
        return UINT32_MAX;
    return (uint32_t)(offset / sizeof(struct entry));
}

/* Stubs are searched for, because those of aligned functions have padding between them. */
static int complete_stubs(struct step *step) {
    static const uint8_t unwritten_call[STUB_CALL_SIZE] = {0xcc, 0xcc, 0xcc, 0xcc, 0xcc};
    uint64_t thunk = step->parts.stubs->sh_addr, size = step->parts.stubs->sh_size;
    uint32_t found = 0;
    for (uint64_t at = THUNK_HEADER_OFFSET + 4 + STUB_CALL_SIZE; at < size; at++) {
        uint32_t index = method_of_jump(step, thunk + at);
        if (index == UINT32_MAX || memcmp(step->stubs + at - STUB_CALL_SIZE, unwritten_call, STUB_CALL_SIZE) != 0)
            continue;
        if (step->stub_addresses[index])
            return unexpected(step, "an entry has two stubs");
        step->stub_addresses[index] = thunk + at;
        stub_write_call(step->stubs + at, thunk + at, thunk);
        found++;
        at += STUB_JUMP_SIZE + STUB_CALL_SIZE - 1;
    }
    return found == step->method_count ? 0 : unexpected(step, "an entry has no stub");
}

static int stretch_thunk_fde(const struct step *step) {
    const Elf64_Shdr *stubs = step->parts.stubs;
    const struct unwind_row *row = unwind_row_from(&step->unwind, stubs->sh_addr);
    uint8_t *range = row && row->start == stubs->sh_addr ? image_at(step->image, row->fde + FDE_RANGE, 4) : NULL;
    if (!range)
        return unexpected(step, "its thunk has no unwind record");
    store32(range, (uint32_t)stubs->sh_size);
    return 0;
}

/* ---- Calls ---- */

/* The GOT slot of a PLT entry: `jmp *slot(%rip)`, perhaps after `endbr64` and with a `bnd` prefix. */
static uint64_t slot_of_plt_entry(const struct step *step, uint64_t address) {
    const uint8_t *code = image_at(step->image, address, 4);
    if (code && !memcmp(code, "\xf3\x0f\x1e\xfa", 4))
        code = image_at(step->image, address += 4, 1);
    code = image_at(step->image, address += code && *code == 0xf2, STUB_JUMP_SIZE);
    return code && stub_has_jump(code) ? address + STUB_JUMP_SIZE + (uint64_t)(int32_t)load32(code + 2) : 0;
}

static uint64_t cell_for(const void *context, uint64_t target) {
    const struct step *step = context;
    uint32_t index = method_of_jump(step, target);
    if (index != UINT32_MAX)
        return step->anchor + index * sizeof(struct entry) + offsetof(struct entry, target);
    for (size_t i = 0; i < COUNT_OF(step->plts); i++)
        if (step->plts[i] && section_holds(step->plts[i], target, STUB_JUMP_SIZE))
            return slot_of_plt_entry(step, target);
    return 0;
}

/* ---- Bodies ---- */

static bool find_code(const struct step *step, uint32_t index, struct body_view *view) {
    uint64_t target = step->anchor + index * sizeof(struct entry) + offsetof(struct entry, target), address;
    if (!pointers_read(&step->pointers, target, 1, &address) ||
        !section_holds(step->parts.bodies, address, view->shape.code_size))
        return false;
    view->place.code = (struct body_part){step->bodies + (address - step->parts.bodies->sh_addr), address};
    return true;
}

static bool find_labels(struct step *step, struct body_view *view) {
    if (!view->shape.label_count)
        return true;
    const struct body_part *code = &view->place.code;
    uint32_t field = view->shape.code_size - 4;
    uint64_t address = code->address + field + (uint64_t)(int32_t)load32(code->bytes + field);
    step->labels.size = 0;
    view->place.labels = (struct body_part){buffer_extend(&step->labels, 8 * view->shape.label_count), address};
    return view->place.labels.bytes &&
           pointers_read(&step->pointers, address, view->shape.label_count, view->place.labels.bytes);
}

/* A body has one FDE, from its first byte, or none. */
static bool find_fde(const struct step *step, struct body_view *view) {
    uint64_t start = view->place.code.address, end = start + view->shape.code_size;
    const struct unwind_row *inner = unwind_row_from(&step->unwind, start + 1);
    const struct unwind_row *row = unwind_row_from(&step->unwind, start);
    if (inner && inner->start < end)
        return false;
    if (!row || row->start >= end)
        return true;
    const uint8_t *length = image_at(step->image, row->fde, EH_LENGTH_SIZE);
    view->shape.fde_size = length ? eh_record_size(length) : 0;
    view->place.fde = (struct body_part){image_at(step->image, row->fde, view->shape.fde_size), row->fde};
    return view->shape.fde_size && view->place.fde.bytes;
}

/* Also encodes the body, so that one which cannot move is known now and not when it is paged in. */
static bool bind_body(struct step *step, uint32_t index, const struct unit_method *method, struct body_view *view) {
    *view = (struct body_view){.shape = {method->size, method->label_count, 0, method->align_log2}};
    if (!find_code(step, index, view) || !find_labels(step, view) || !find_fde(step, view) ||
        !find_sites(method, view->place.code, &(struct call_binder){cell_for, step}, &step->sites))
        return false;
    view->sites = step->sites.bytes;
    view->sites_size = step->sites.size;
    step->tokens.size = 0;
    uint8_t *tokens = buffer_extend(&step->tokens, record_token_bound(&view->shape));
    return tokens && !step->sites.failed && record_encode(view, step->anchor, tokens);
}

static int32_t from_anchor(const struct step *step, uint64_t address) {
    return address ? (int32_t)(address - step->anchor) : 0;
}

static int link_method(struct step *step, uint32_t index) {
    uint8_t *entry = step->table + index * sizeof(struct entry);
    uint64_t key = load64(entry);
    const struct unit_method *method = unit_list_find(&step->units, key, NULL);
    if (!method || method->pin)
        return unexpected(step, "an entry names no method");
    struct body_view view;
    if (!bind_body(step, index, method, &view)) {
        if (step->labels.failed || step->sites.failed || step->tokens.failed)
            return fail_out_of_memory();
        return fail(THAW_EUNSUPPORTED, "%s: as it was linked, %s cannot move; compile that function's file with clang",
                    step->image->file, method->name);
    }
    store64(entry, linked_arg(from_anchor(step, step->stub_addresses[index]), (uint32_t)step->store.size, false));
    append_mapped_record(&step->store, &view, step->anchor, index);
    step->methods[index] = (struct method_fact){.key = key,
                                                .code = from_anchor(step, view.place.code.address),
                                                .labels = from_anchor(step, view.place.labels.address),
                                                .fde = from_anchor(step, view.place.fde.address),
                                                .code_size = method->size};
    step->block_bytes += align_up(method->size + 8 * method->label_count + view.shape.fde_size + ZONE_BLOCK_OVERHEAD +
                                      ((uint64_t)1 << method->align_log2),
                                  ZONE_GRANULE);
    return step->store.failed ? fail_out_of_memory() : 0;
}

/* ---- The module ---- */

static bool find_body_behind(const void *context, uint64_t stub, uint64_t *address, uint64_t *size) {
    const struct step *step = context;
    uint32_t index = method_of_jump(step, stub);
    if (index == UINT32_MAX || step->stub_addresses[index] != stub)
        return false;
    *address = step->anchor + (uint64_t)step->methods[index].code;
    *size = step->methods[index].code_size;
    return true;
}

static uint32_t count_pinned(const struct unit_list *units) {
    uint32_t count = 0;
    for (size_t i = 0; i < units->count; i++)
        for (uint32_t j = 0; j < units->units[i].method_count; j++)
            count += units->units[i].methods[j].pin != PIN_NONE;
    return count;
}

static int write_linked(struct step *step, enum strip strip, struct buffer *out) {
    int status = facts_write(step->methods, step->method_count, &step->units, step->sections, &step->facts);
    if (status)
        return fail(status, "%s: %s", step->image->file, last_failure());
    uint32_t spare = imports_symbol(step->image, "mlockall") ? SPARE_SIZE_IF_LOCKED : SPARE_SIZE;
    uint64_t zone_size = align_up(ZONE_FACTOR * step->block_bytes + spare, IMAGE_PAGE_SIZE);
    struct layout layout = {
        .version = LINKED_VERSION,
        .bodies_address = step->parts.bodies->sh_addr,
        .bodies = {step->bodies, step->parts.bodies->sh_size},
        .store = {step->store.bytes, step->store.size},
        .facts = {step->facts.bytes, step->facts.size},
        .unwind = &step->unwind,
        .zone_size = zone_size < INT32_MAX ? (uint32_t)zone_size : INT32_MAX,
        .joining_size = spare,
        .pinned_count = count_pinned(&step->units),
        .awake_count = step->method_count,
        .mapped_limit = step->method_count,
        .strip = strip,
        .renames_text = true,
    };
    return write_module(step->image, &layout, out);
}

static void free_step(struct step *step) {
    buffer_free(&step->pointers.relocations);
    unit_list_free(&step->units);
    free(step->stub_addresses);
    free(step->methods);
    struct buffer *buffers[] = {&step->unwind.rows, &step->store,  &step->facts,
                                &step->sites,       &step->labels, &step->tokens};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_free(buffers[i]);
}

int link_step(const struct image *image, enum strip strip, struct buffer *out) {
    struct step step = {.image = image};
    int status = read_image(&step);
    if (!status)
        status = complete_stubs(&step);
    if (!status)
        status = stretch_thunk_fde(&step);
    for (uint32_t i = 0; !status && i < step.method_count; i++)
        status = link_method(&step, i);
    if (!status)
        status = point_symbols_at_bodies(image, &step.parts, find_body_behind, &step);
    if (!status) {
        bound_landmarks(image, &step.parts);
        untype_zeroed_variables(image, &step.parts);
        put_runtime_before_libc(image);
        status = write_linked(&step, strip, out);
    }
    free_step(&step);
    return status;
}

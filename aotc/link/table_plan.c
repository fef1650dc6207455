#include "aotc/link/table_plan.h"

#include "base/error.h"
#include "format/snapshot.h"

#include <stdlib.h>
#include <string.h>

/* With fewer pages of stubs, the table is too small to gain a page or two. */
enum { FEWEST_STUB_PAGES = 3 };

static uint64_t target_address(const struct linked_module *module, uint32_t index) {
    return module->anchor + index * sizeof(struct entry) + offsetof(struct entry, target);
}

/* The entry that the displacement at `site` calls or jumps through, or NULL. */
static struct planned_entry *entry_at_site(const struct table_plan *plan, struct body_part code, uint64_t site) {
    const uint8_t *field = code.bytes + site;
    if (site < 2 || field[-2] != 0xff || (field[-1] != 0x15 && field[-1] != 0x25))
        return NULL;
    uint64_t offset = code.address + site + 4 + (uint64_t)(int32_t)load32(field) - target_address(plan->module, 0);
    uint64_t index = offset / sizeof(struct entry);
    return offset % sizeof(struct entry) == 0 && index < plan->module->method_count ? &plan->entries[index] : NULL;
}

static void wake(struct planned_entry *entry) {
    if (entry && entry->state == METHOD_DORMANT)
        entry->state = METHOD_AWAKE;
}

/* ---- Who must be awake ---- */

/* Nothing lists the calls of pinned code, so whatever looks like one counts, and its entry must not move. */
static void fix_entries_of_pinned_code(struct table_plan *plan) {
    const struct image *image = &plan->module->image;
    const Elf64_Shdr *stubs = image_section(image, MODULE_STUBS), *bodies = bodies_section(image);
    for (const Elf64_Shdr *section = image->sections; section < image->sections + image->section_count; section++) {
        if (!(section->sh_flags & SHF_EXECINSTR) || section == stubs || section == bodies)
            continue;
        struct body_part code = {image->bytes + section->sh_offset, section->sh_addr};
        for (uint64_t site = 0; site + 4 <= section_file_size(section); site++) {
            struct planned_entry *entry = entry_at_site(plan, code, site);
            if (entry)
                entry->is_fixed = true;
            wake(entry);
        }
    }
}

/* Debuggers put their breakpoints in the stubs of a stripped module, and those bytes must then not change. */
static void wake_exports(struct table_plan *plan) {
    const struct image *image = &plan->module->image;
    const Elf64_Shdr *table = image_section(image, ".dynsym");
    for (size_t i = 0; table && table->sh_type == SHT_DYNSYM && i < SECTION_COUNT(table, Elf64_Sym); i++) {
        uint64_t address = SECTION_ITEMS(image, table, Elf64_Sym)[i].st_value;
        uint8_t *stub = image_at(image, address, STUB_JUMP_SIZE);
        if (stub && address >= plan->first_page && address < plan->end_page)
            wake(entry_at_site(plan, (struct body_part){stub, address}, STUB_OPCODE_SIZE));
    }
}

/* Tiers read entries and stubs without waking them, and ld.so can be told to skip only packed relocations. */
static bool may_have_dormant_methods(const struct table_plan *plan) {
    const struct linked_module *module = plan->module;
    if (module->header.version < 2 || image_section(&module->image, SNAPSHOT_SECTION))
        return false;
    return pointers_are_optional(plan->pointers, target_address(module, 0), sizeof(struct entry), module->method_count);
}

int table_plan_start(const struct linked_module *module, const struct pointers *pointers, struct table_plan *out) {
    uint32_t count = module->method_count;
    *out = (struct table_plan){.module = module,
                               .pointers = pointers,
                               .entries = calloc(count, sizeof *out->entries),
                               .old_index = calloc(count, sizeof(uint32_t))};
    if (!out->entries || !out->old_index)
        return fail_out_of_memory();
    uint64_t stubs = module_address(module, module->header.stubs);
    uint64_t first = align_up(stubs, IMAGE_PAGE_SIZE);
    uint64_t end = align_down(stubs + module->header.stubs.size, IMAGE_PAGE_SIZE);
    if (first + FEWEST_STUB_PAGES * IMAGE_PAGE_SIZE <= end && may_have_dormant_methods(out))
        out->first_page = first, out->end_page = end;
    for (uint32_t i = 0; i < count; i++) {
        uint64_t stub = module->methods[i].stub;
        bool can_close = stub >= out->first_page && stub < out->end_page && stub % STUB_ALIGNMENT == 0;
        out->entries[i] = (struct planned_entry){stub, i, can_close ? METHOD_DORMANT : METHOD_AWAKE, false};
        stub_set_open(image_at(&module->image, stub, STUB_JUMP_SIZE), true);
    }
    if (table_plan_reorders(out)) {
        fix_entries_of_pinned_code(out);
        wake_exports(out);
    }
    return 0;
}

void table_plan_free(struct table_plan *plan) {
    free(plan->entries);
    free(plan->old_index);
}

void table_plan_keep(struct table_plan *plan, uint32_t index) {
    plan->entries[index].state = METHOD_KEPT;
}

void table_plan_note_site(struct table_plan *plan, struct body_part code, uint32_t site) {
    wake(entry_at_site(plan, code, site));
}

/* ---- The new table ---- */

/* By their stubs, which are in the linker's order however the module was packed before. */
static int by_state_and_stub(const void *left, const void *right) {
    const struct planned_entry *a = *(struct planned_entry *const *)left, *b = *(struct planned_entry *const *)right;
    if (a->state != b->state)
        return a->state < b->state ? -1 : 1;
    return (a->stub > b->stub) - (a->stub < b->stub);
}

static int choose_indexes(struct table_plan *plan) {
    uint32_t count = 0, next = 0;
    struct planned_entry **movable = calloc(plan->module->method_count, sizeof(struct planned_entry *));
    if (!movable)
        return fail_out_of_memory();
    for (uint32_t i = 0; i < plan->module->method_count; i++)
        if (!plan->entries[i].is_fixed)
            movable[count++] = &plan->entries[i];
    qsort(movable, count, sizeof(struct planned_entry *), by_state_and_stub);
    for (uint32_t i = 0; i < count; i++) {
        while (plan->entries[next].is_fixed)
            next++;
        movable[i]->new_index = next++;
    }
    free(movable);
    return 0;
}

static int choose_relocations(struct table_plan *plan) {
    uint32_t count = plan->module->method_count;
    bool *relocated = calloc(count, sizeof *relocated);
    if (!relocated)
        return fail_out_of_memory();
    for (uint32_t i = 0; i < count; i++)
        relocated[plan->entries[i].new_index] = plan->entries[i].state != METHOD_DORMANT;
    pointers_select(plan->pointers, target_address(plan->module, 0), sizeof(struct entry), count, relocated);
    for (uint32_t i = 0; i < count; i++)
        if (relocated[plan->entries[i].new_index])
            wake(&plan->entries[i]);
    free(relocated);
    return 0;
}

static int rewrite_stubs(const struct table_plan *plan, struct buffer *open_stubs) {
    const struct image *image = &plan->module->image;
    const struct planned_entry *end = plan->entries + plan->module->method_count;
    const uint8_t *pages = image_at(image, plan->first_page, plan->end_page - plan->first_page);
    if (!pages)
        return image_damaged(image, "its stubs lie outside it");
    for (const struct planned_entry *entry = plan->entries; entry < end; entry++)
        store32(image_at(image, entry->stub, STUB_JUMP_SIZE) + STUB_OPCODE_SIZE,
                (uint32_t)(target_address(plan->module, entry->new_index) - (entry->stub + STUB_JUMP_SIZE)));
    buffer_append(open_stubs, pages, plan->end_page - plan->first_page);
    for (const struct planned_entry *entry = plan->entries; entry < end; entry++)
        stub_set_open(image_at(image, entry->stub, STUB_JUMP_SIZE), entry->state != METHOD_DORMANT);
    return open_stubs->failed ? fail_out_of_memory() : 0;
}

int table_plan_apply(struct table_plan *plan, struct buffer *open_stubs) {
    int status = 0;
    if (table_plan_reorders(plan) && !(status = choose_indexes(plan)) && !(status = choose_relocations(plan)))
        status = rewrite_stubs(plan, open_stubs);
    uint32_t count = plan->awake_count = plan->module->method_count;
    for (uint32_t i = 0; i < count; i++) {
        const struct planned_entry *entry = &plan->entries[i];
        plan->old_index[entry->new_index] = i;
        if (entry->state == METHOD_DORMANT && entry->new_index < plan->awake_count)
            plan->awake_count = entry->new_index;
        if (entry->state == METHOD_KEPT && entry->new_index >= plan->mapped_limit)
            plan->mapped_limit = entry->new_index + 1;
    }
    return status;
}

void table_plan_redirect_site(const struct table_plan *plan, struct body_part code, uint32_t site) {
    const struct planned_entry *entry = entry_at_site(plan, code, site);
    if (entry)
        store32(code.bytes + site,
                (uint32_t)(target_address(plan->module, entry->new_index) - (code.address + site + 4)));
}

/*
 * Reads each body back from the assembled object, lists its sites, and checks that it really can move: its code holds
 * no absolute address, and nothing in memory points into it but its entry, its labels and its unwind record. The
 * earlier passes pin what they can foresee. If this one pins more, emit.c splits and assembles the listing again.
 */
#include "aotc/compilation.h"
#include "base/strings.h"
#include "format/body/record.h"
#include "format/table.h"

#include <stdlib.h>

enum role { ROLE_OTHER, ROLE_ENTRY, ROLE_BODY, ROLE_LABELS };

struct owner {
    enum role role;
    uint32_t method;
};

struct survey {
    struct compilation *job;
    const struct object *object;
    struct owner *owners; /* by section */
    bool pinned_more;
};

static void pin_after_all(struct survey *survey, uint32_t index, enum pin_reason reason) {
    pin(method_at(survey->job, index), reason);
    survey->pinned_more = true;
}

/* Section 0 stands for all that is not in a section. */
static uint32_t target_of(const struct survey *survey, struct object_relocation relocation) {
    uint32_t section = survey->object->symbols[relocation.symbol].section;
    return section < survey->object->section_count ? section : SHN_UNDEF;
}

/* Gives `owner` to the section that the relocation at `offset` points to, and returns it. */
static uint32_t claim(struct survey *survey, uint32_t from, uint64_t offset, struct owner owner) {
    uint32_t section = object_section_behind(survey->object, from, offset);
    if (section)
        survey->owners[section] = owner;
    return section;
}

static void find_parts(struct survey *survey, uint32_t entry) {
    const struct object_section *sections = survey->object->sections;
    if (sections[entry].size != sizeof(struct entry) || !sections[entry].bytes ||
        !same_text(sections[entry].name, ENTRY_SECTION) || load64(sections[entry].bytes) >= method_count(survey->job))
        return;
    uint32_t index = load32(sections[entry].bytes);
    struct method *method = method_at(survey->job, index);
    survey->owners[entry] = (struct owner){ROLE_ENTRY, index};
    method->entry = sections[entry].bytes;
    uint32_t body = claim(survey, entry, offsetof(struct entry, target), (struct owner){ROLE_BODY, index});
    uint32_t labels = method->has_labels
                          ? claim(survey, body, sections[body].size - 4, (struct owner){ROLE_LABELS, index})
                          : SHN_UNDEF;
    method->record.size = (uint32_t)sections[body].size;
    method->record.align_log2 = sections[body].alignment ? (uint8_t)__builtin_ctzll(sections[body].alignment) : 0;
    method->record.label_count = labels ? (uint32_t)(sections[labels].size / sizeof(uint64_t)) : 0;
    if (sections[body].size > BODY_SIZE_LIMIT || method->record.align_log2 > BODY_ALIGN_LOG2_LIMIT ||
        method->record.label_count > BODY_SIZE_LIMIT / sizeof(uint64_t))
        pin_after_all(survey, index, PIN_TOO_LARGE);
}

static int compare_sites(const void *left, const void *right) {
    uint32_t a = ((const struct unit_site *)left)->offset, b = ((const struct unit_site *)right)->offset;
    return (a > b) - (a < b);
}

static void list_sites(struct survey *survey, const struct object_section *body, uint32_t index) {
    struct buffer *sites = &survey->job->sites;
    struct method *method = method_at(survey->job, index);
    method->first_site = (uint32_t)BUFFER_COUNT(sites, struct unit_site);
    for (size_t i = 0; i < body->relocation_count; i++) {
        struct object_relocation relocation = object_relocation_at(body, i);
        enum role target = survey->owners[target_of(survey, relocation)].role;
        struct unit_site site = {(uint32_t)relocation.offset, (uint8_t)relocation.type, target == ROLE_LABELS};
        if (relocation.how->mobility == PINS_BODY || target == ROLE_BODY ||
            (site.to_labels && relocation.type != R_X86_64_PC32))
            pin_after_all(survey, index, PIN_ASSEMBLY);
        else if (relocation.how->mobility == IS_SITE)
            buffer_append(sites, &site, sizeof site);
    }
    method->record.site_count = (uint32_t)BUFFER_COUNT(sites, struct unit_site) - method->first_site;
    if (method->record.site_count)
        qsort(BUFFER_ITEMS(sites, struct unit_site) + method->first_site, method->record.site_count,
              sizeof(struct unit_site), compare_sites);
}

/* Passes of code generation may put small numbers where labels were. */
static void check_labels(struct survey *survey, const struct object_section *labels, uint32_t index) {
    bool sound = labels->size % sizeof(uint64_t) == 0;
    for (size_t i = 0; labels->bytes && i < labels->size; i++)
        sound &= !labels->bytes[i];
    for (size_t i = 0; i < labels->relocation_count; i++)
        sound &= survey->owners[target_of(survey, object_relocation_at(labels, i))].role == ROLE_BODY;
    if (!sound)
        pin_after_all(survey, index, PIN_LABELS_ESCAPE);
}

static bool may_point_to(const struct survey *survey, uint32_t from, struct object_relocation relocation,
                         struct owner target) {
    struct owner source = survey->owners[from];
    if (source.role != ROLE_OTHER)
        return source.method == target.method;
    return target.role == ROLE_BODY && same_text(survey->object->sections[from].name, ".eh_frame") &&
           relocation.type == R_X86_64_PC32 &&
           survey->object->symbols[relocation.symbol].value + (uint64_t)relocation.addend == 0;
}

static void check_section(struct survey *survey, uint32_t index) {
    const struct object_section *section = &survey->object->sections[index];
    struct owner owner = survey->owners[index];
    if (owner.role == ROLE_BODY)
        list_sites(survey, section, owner.method);
    if (owner.role == ROLE_LABELS)
        check_labels(survey, section, owner.method);
    for (size_t i = 0; section->flags & SHF_ALLOC && i < section->relocation_count; i++) {
        struct object_relocation relocation = object_relocation_at(section, i);
        struct owner target = survey->owners[target_of(survey, relocation)];
        if (target.role >= ROLE_BODY && !may_point_to(survey, index, relocation, target))
            pin_after_all(survey, target.method, PIN_LABELS_ESCAPE);
    }
}

static void check_symbol(struct survey *survey, const struct object_symbol *symbol) {
    if (symbol->section == SHN_UNDEF || symbol->section >= survey->object->section_count)
        return;
    struct owner owner = survey->owners[symbol->section];
    if (owner.role >= ROLE_BODY && symbol->binding != STB_LOCAL)
        pin_after_all(survey, owner.method, PIN_ASSEMBLY);
    uint32_t index = name_map_find(&survey->job->symbol_indexes, symbol->name, strlen(symbol->name));
    if (index < method_count(survey->job) && method_at(survey->job, index)->record.pin) {
        struct unit_method *record = &method_at(survey->job, index)->record;
        record->size = (uint32_t)symbol->size;
        record->align_log2 = 0;
        record->label_count = record->site_count = 0;
    }
}

bool survey_bodies(struct compilation *job, const struct object *object) {
    struct survey survey = {job, object, .owners = calloc(object->section_count, sizeof(struct owner))};
    if (!survey.owners) {
        job->out_of_memory = true;
        return true;
    }
    job->sites.size = 0;
    for (uint32_t i = 1; i < object->section_count; i++)
        find_parts(&survey, i);
    for (uint32_t i = 1; i < object->section_count; i++)
        check_section(&survey, i);
    for (uint32_t i = 1; i < object->symbol_count; i++)
        check_symbol(&survey, &object->symbols[i]);
    free(survey.owners);
    return !survey.pinned_more;
}

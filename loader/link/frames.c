/*
 * Splits each object's .eh_frame into records for the loader. A body's FDE moves with the body, so it goes in the
 * attachments. CIEs, unless the space has the same, and the FDEs of pinned code go among the constants. FDEs of dropped
 * code are dropped.
 */
#include "loader/link/link.h"

#include "base/error.h"
#include "format/eh_frame.h"

#include <stdlib.h>
#include <string.h>

struct frame {
    uint32_t start, size; /* in its section */
    uint32_t cie;         /* an FDE's, in link->frames */
    bool is_fde, is_kept;
    bool is_usual; /* a CIE that bodies can share with the whole space */
    struct place place;
    const struct section *code; /* that an FDE describes */
};

static const uint8_t usual_cie[LEAF_CIE_SIZE] = LEAF_CIE;

static int compare_offset(const void *key, const void *item) {
    uint64_t offset = *(const uint64_t *)key;
    const struct frame *frame = item;
    return offset < frame->start ? -1 : offset - frame->start >= frame->size;
}

static struct frame *frame_at(const struct link *link, const struct section *section, uint64_t offset) {
    if (!section->frame_count || !link->frames.bytes)
        return NULL;
    return bsearch(&offset, BUFFER_ITEMS(&link->frames, struct frame) + section->first_frame, section->frame_count,
                   sizeof(struct frame), compare_offset);
}

/* Relocations come in order as a rule, so the record is that of the last one, which may be NULL, or the next. */
static struct frame *frame_after(const struct link *link, const struct section *section, struct frame *last,
                                 uint64_t offset) {
    if (last && !compare_offset(&offset, last))
        return last;
    size_t next = last ? (size_t)(last + 1 - BUFFER_ITEMS(&link->frames, struct frame)) : SIZE_MAX;
    if (next < section->first_frame + (size_t)section->frame_count && !compare_offset(&offset, last + 1))
        return last + 1;
    return frame_at(link, section, offset);
}

static int malformed(const struct section *section) {
    return object_damaged(&section->input->object, "its unwind records are malformed");
}

static int split_records(struct link *link, struct section *section) {
    const uint8_t *bytes = section->source->bytes;
    uint32_t latest_cie = section->first_frame = (uint32_t)BUFFER_COUNT(&link->frames, struct frame);
    for (struct reader reader = reader_over(bytes, bytes ? section->source->size : 0); reader_left(&reader);) {
        struct frame frame = {.start = (uint32_t)(reader.at - bytes)};
        const uint8_t *record = reader.at;
        uint32_t length = read32(&reader);
        read_bytes(&reader, length);
        if (reader.failed || (length && length < sizeof(uint32_t)))
            return malformed(section);
        if (!length)
            continue;
        frame.size = eh_record_size(record);
        frame.is_usual = frame.size == LEAF_CIE_SIZE && !memcmp(record, usual_cie, LEAF_CIE_SIZE);
        if ((frame.is_fde = eh_is_fde(record))) {
            uint64_t cie_start = fde_cie(record, frame.start);
            struct frame *frames = BUFFER_ITEMS(&link->frames, struct frame);
            const struct frame *cie =
                frame_after(link, section, section->frame_count ? frames + latest_cie : NULL, cie_start);
            if (!cie || cie->is_fde || cie->start != cie_start || frame.size < FDE_AUGMENTATION)
                return malformed(section);
            frame.cie = latest_cie = (uint32_t)(cie - frames);
        }
        buffer_append(&link->frames, &frame, sizeof frame);
        if (link->frames.failed)
            return fail_out_of_memory();
        section->frame_count++;
    }
    return 0;
}

/* Finds each FDE's code by the object's own symbol, even if the link chose another object's definition. */
static int find_code(struct link *link, const struct section *section) {
    const struct object *object = &section->input->object;
    struct frame *frame = NULL;
    for (size_t i = 0; i < section->source->relocation_count; i++) {
        struct object_relocation relocation = relocation_at(section, i);
        frame = frame_after(link, section, frame, relocation.offset);
        if (relocation.type == R_X86_64_NONE)
            continue;
        if (!frame || relocation.offset < frame->start + FDE_START ||
            relocation.offset + relocation.how->size > frame->start + frame->size)
            return malformed(section);
        if (!frame->is_fde || relocation.offset != frame->start + FDE_START)
            continue;
        uint32_t index = object->symbols[relocation.symbol].section;
        if (index >= object->section_count)
            return malformed(section);
        frame->code = &section->input->sections[index];
        /* The large code model has 64-bit distances, whose lower half says as much. Only pinned code may use it. */
        if (relocation.type != R_X86_64_PC32 && (relocation.type != R_X86_64_PC64 || frame->code->role == ROLE_BODIES))
            return malformed(section);
    }
    return 0;
}

static void keep(struct link *link, struct frame *frame, enum area_kind area) {
    if (!frame->is_kept)
        frame->place = area_reserve(link, area, frame->size, EH_RECORD_ALIGNMENT);
    frame->is_kept = true;
}

int lay_out_frames(struct link *link) {
    FOR_EACH (struct section *, each, &link->sections) {
        int status = (*each)->role == ROLE_FRAMES ? split_records(link, *each) : 0;
        if (!status && (*each)->role == ROLE_FRAMES)
            status = find_code(link, *each);
        if (status)
            return status;
    }
    FOR_EACH (struct frame, frame, &link->frames) {
        enum role role = frame->code ? frame->code->role : ROLE_DROPPED;
        if (role != ROLE_BODIES && role != ROLE_PINNED && role != ROLE_NAMED_CODE)
            continue;
        struct frame *cie = &BUFFER_ITEMS(&link->frames, struct frame)[frame->cie];
        if (!cie->is_usual || role != ROLE_BODIES)
            keep(link, cie, AREA_CONSTANTS);
        keep(link, frame, role == ROLE_BODIES ? AREA_ATTACHMENTS : AREA_CONSTANTS);
        link->pinned_frame_count += role != ROLE_BODIES;
    }
    return 0;
}

static void copy_records(struct link *link, const struct section *section) {
    const struct frame *frames = BUFFER_ITEMS(&link->frames, struct frame);
    for (size_t i = section->first_frame; i < section->first_frame + section->frame_count; i++) {
        if (!frames[i].is_kept)
            continue;
        uint8_t *copy =
            memcpy(bytes_of(link, frames[i].place), section->source->bytes + frames[i].start, frames[i].size);
        const struct frame *cie = &frames[frames[i].cie];
        if (frames[i].is_fde)
            fde_set_cie(copy, address_of(link, frames[i].place),
                        cie->is_kept ? address_of(link, cie->place) : pager_space_cie(link->space));
    }
}

static int relocate_records(struct link *link, const struct section *section) {
    struct frame *frame = NULL;
    int status = 0;
    for (size_t i = 0; !status && i < section->source->relocation_count; i++) {
        struct object_relocation relocation = relocation_at(section, i);
        frame = frame_after(link, section, frame, relocation.offset);
        if (frame && frame->is_kept)
            status = relocate(
                link, section, &relocation,
                (struct place){frame->place.area, frame->place.offset + (uint32_t)relocation.offset - frame->start});
    }
    return status;
}

static uintptr_t code_of(const struct link *link, const struct frame *frame) {
    return fde_start(bytes_of(link, frame->place), address_of(link, frame->place));
}

int relocate_frames(struct link *link) {
    FOR_EACH (struct section *, each, &link->sections) {
        if ((*each)->role != ROLE_FRAMES)
            continue;
        copy_records(link, *each);
        int status = relocate_records(link, *each);
        if (status)
            return status;
    }
    struct method_plan *plan = link->plans;
    FOR_EACH (const struct frame, frame, &link->frames) {
        if (!frame->is_kept || frame->place.area != AREA_ATTACHMENTS)
            continue;
        /* The FDEs are in the order of the methods as a rule. The plans end in an empty one. */
        bool is_next =
            plan < link->plans + link->method_count && plan[1].body.place.code.address == code_of(link, frame);
        plan = is_next ? plan + 1 : method_with_body(link, code_of(link, frame));
        if (!plan || plan->body.shape.fde_size)
            return malformed(frame->code);
        plan->body.shape.fde_size = frame->size;
        plan->body.place.fde = (struct body_part){bytes_of(link, frame->place), address_of(link, frame->place)};
    }
    return 0;
}

static int compare_ranges(const void *left, const void *right) {
    const struct unwind_range *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

int describe_pinned_frames(struct link *link) {
    const struct area *pinned = &link->areas[AREA_PINNED];
    if (!pinned->size)
        return 0;
    struct unwind_range *ranges = calloc(link->pinned_frame_count + 1, sizeof *ranges), *next = ranges;
    if (!ranges)
        return fail_out_of_memory();
    int status = 0;
    FOR_EACH (const struct frame, frame, &link->frames) {
        if (!frame->is_kept || !frame->is_fde || frame->place.area != AREA_CONSTANTS)
            continue;
        *next = (struct unwind_range){code_of(link, frame), address_of(link, frame->place)};
        if (!area_holds(pinned, next++->start, 0))
            status = malformed(frame->code);
    }
    qsort(ranges, link->pinned_frame_count, sizeof *ranges, compare_ranges);
    if (!status)
        pager_describe_pinned(link->piece->pager, pinned->address, ranges, link->pinned_frame_count);
    free(ranges);
    return status;
}

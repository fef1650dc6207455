#include "jit/codegen/parcel_builder.h"

enum { CODE_ALIGNMENT_LOG2 = 4 };
/* A fixup's target while the number of cells, which come before the data, is not yet known. */
enum { TARGET_DATA = (1 << 30) - 1 };

/* Where a function's parts went. */
struct placement {
    struct parcel_builder *builder;
    struct symbol *symbols;
    const struct parcel_body *body;
    uint32_t data_offset;
};

static void append_part(struct buffer *out, const void *bytes, size_t size) {
    buffer_append(out, bytes, size);
    buffer_extend(out, align_up(size, PARCEL_ALIGNMENT) - size);
}

static uint32_t import_of(struct parcel_builder *builder, struct symbol *symbol) {
    if (symbol->import != NONE)
        return symbol->import;
    bool is_by_name = symbol->link == CODEGEN_NO_LINK;
    symbol->import = (uint32_t)BUFFER_COUNT(&builder->imports, uint32_t);
    buffer_append32(&builder->imports, is_by_name ? IMPORT_BY_NAME | (uint32_t)builder->names.size : symbol->link);
    if (is_by_name)
        buffer_append_string(&builder->names, symbol->name);
    return symbol->import;
}

static struct fixup fixup_for(const struct placement *placement, struct reference reference) {
    uint32_t target = TARGET_BODY, offset = 0;
    switch (reference.target.area) {
    case AREA_SYMBOL:
        target = TARGET_FIRST_IMPORT + import_of(placement->builder, &placement->symbols[reference.target.index]);
        break;
    case AREA_CELL:
        target = TARGET_CONSTANTS;
        offset = import_of(placement->builder, &placement->symbols[reference.target.index]) * sizeof(uint64_t);
        break;
    case AREA_LABEL_WORDS:
        offset = (uint32_t)parcel_labels_offset(placement->body);
        break;
    case AREA_DATA:
    case AREA_SHARED_CIE:
        target = TARGET_DATA;
        offset = reference.target.area == AREA_DATA ? placement->data_offset : 0;
        break;
    case AREA_COUNTS:
        target = TARGET_COUNTS;
        offset = placement->body->counts_offset;
        break;
    default:
        break;
    }
    return (struct fixup){reference.offset, reference.kind, target, reference.addend + (int32_t)offset};
}

static void append_fixups(const struct placement *placement, const struct assembler *as, uint32_t start,
                          struct buffer *out) {
    struct fixup *fixups = buffer_make_room(out, as->references.count * sizeof *fixups);
    for (uint32_t i = 0; fixups && i < as->references.count; i++) {
        fixups[i] = fixup_for(placement, as->references.items[i]);
        fixups[i].offset += start;
    }
}

void parcel_builder_begin(struct parcel_builder *builder, const struct assembler *cie) {
    buffer_append(&builder->data, cie->bytes.items, cie->bytes.count);
}

void parcel_builder_add(struct parcel_builder *builder, struct parcel_body body, const struct machine_code *code,
                        struct symbol *symbols) {
    body.tier = TIER_FIRST;
    body.code_size = code->code_size;
    body.label_count = code->label_count;
    body.fde_size = code->fde_size;
    body.align_log2 = CODE_ALIGNMENT_LOG2;
    body.is_generated = true;
    body.fixup_count = code->body.references.count;
    body.counts_offset = builder->counts_size;
    struct placement placement = {builder, symbols, &body, (uint32_t)align_up(builder->data.size, DATA_ALIGNMENT)};
    if (code->data.bytes.count) {
        buffer_extend(&builder->data, placement.data_offset - builder->data.size);
        buffer_append(&builder->data, code->data.bytes.items, code->data.bytes.count);
        append_fixups(&placement, &code->data, placement.data_offset, &builder->data_fixups);
    }
    append_part(&builder->bodies, &body, sizeof body);
    append_part(&builder->bodies, code->body.bytes.items, code->body.bytes.count);
    append_fixups(&placement, &code->body, 0, &builder->bodies);
    buffer_extend(&builder->bodies, align_up(builder->bodies.size, PARCEL_ALIGNMENT) - builder->bodies.size);
    builder->counts_size += counts_size_of(&body);
    builder->code_size += body.code_size;
    builder->body_count++;
}

static void place_data(struct fixup *fixup, uint32_t cells_size) {
    if (fixup->target == TARGET_DATA)
        *fixup = (struct fixup){fixup->offset, fixup->kind, TARGET_CONSTANTS, fixup->addend + (int32_t)cells_size};
}

static void complete(struct parcel_builder *builder, uint32_t cells_size, uint64_t microseconds) {
    struct reader bodies = reader_over(builder->bodies.bytes, builder->bodies.size);
    for (struct parcel_item item; parcel_next(&bodies, &item);) {
        ((struct parcel_body *)item.body)->microseconds =
            (uint32_t)(microseconds * item.body->code_size / builder->code_size) + 1;
        for (uint32_t i = 0; i < item.body->fixup_count; i++)
            place_data((struct fixup *)&item.fixups[i], cells_size);
    }
    FOR_EACH (struct fixup, fixup, &builder->data_fixups) {
        fixup->offset += cells_size;
        place_data(fixup, cells_size);
    }
}

void parcel_builder_write(struct parcel_builder *builder, uint64_t microseconds, struct buffer *out) {
    out->failed |= builder->imports.failed || builder->names.failed || builder->data.failed ||
                   builder->data_fixups.failed || builder->bodies.failed;
    if (out->failed)
        return;
    uint32_t import_count = (uint32_t)BUFFER_COUNT(&builder->imports, uint32_t);
    uint32_t cells_size = (uint32_t)align_up(import_count * sizeof(uint64_t), DATA_ALIGNMENT);
    struct parcel_header header = {.version = PARCEL_VERSION,
                                   .body_count = builder->body_count,
                                   .import_count = import_count,
                                   .names_size = (uint32_t)builder->names.size,
                                   .constants_size = cells_size + (uint32_t)builder->data.size,
                                   .constants_alignment = DATA_ALIGNMENT,
                                   .fixup_count = (uint32_t)BUFFER_COUNT(&builder->data_fixups, struct fixup),
                                   .counts_size = builder->counts_size};
    complete(builder, cells_size, microseconds);
    append_part(out, &header, sizeof header);
    append_part(out, builder->imports.bytes, builder->imports.size);
    append_part(out, builder->names.bytes, builder->names.size);
    buffer_extend(out, cells_size);
    append_part(out, builder->data.bytes, builder->data.size);
    append_part(out, builder->data_fixups.bytes, builder->data_fixups.size);
    buffer_append(out, builder->bodies.bytes, builder->bodies.size);
}

void parcel_builder_free(struct parcel_builder *builder) {
    buffer_free(&builder->imports);
    buffer_free(&builder->names);
    buffer_free(&builder->data);
    buffer_free(&builder->data_fixups);
    buffer_free(&builder->bodies);
}

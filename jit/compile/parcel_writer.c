/*
 * Links the object of a batch into a parcel, for recompile.c. The object's stubs and entries are dropped: every
 * reference to a method, even from itself, becomes an import of the method as it was loaded. So a function's address is
 * the same in every tier, and each call still goes through the one entry.
 */
#include "jit/compile/parcel_writer.h"

#include "base/error.h"
#include "base/strings.h"
#include "format/eh_frame.h"
#include "format/parcel_lines.h"
#include "format/table.h"
#include "jit/compile/counting.h"
#include "jit/compile/lines.h"

#include <stdlib.h>

/* A stretch of the object that goes into the parcel. */
struct part {
    struct content *content; /* NULL if it is dropped */
    uint64_t start, offset;  /* in its section, and in the content */
};

/* The constants, or one body. */
struct content {
    struct buffer bytes, fixups;
    struct parcel_body body;
    uint32_t next_jump;               /* in a plain object's body, for a short call */
    const struct unit_method *method; /* NULL in a plain object */
};

struct parcel_writer {
    const struct batch_units *units;
    const struct object *object;
    struct part *sections;
    struct buffer frames; /* of struct part, in the order of .eh_frame */
    uint32_t frame_section;
    struct content constants, *bodies;
    size_t body_count;
    uint32_t alignment;
    uint32_t *import_of; /* by symbol, plus one */
    struct buffer imports, names;
    uint64_t *homes; /* by section: where the line numbers have a body's code; NULL if there are none */
};

static int refuse(const struct parcel_writer *writer, const char *what) {
    return fail(THAW_EUNSUPPORTED, "%s: a method cannot be compiled apart from its module (%s); load it eagerly",
                writer->units->sources->ir->name, what);
}

static struct part place(struct content *content, const void *bytes, uint64_t size, uint64_t alignment) {
    uint64_t offset = align_up(content->bytes.size, alignment ? alignment : 1);
    uint8_t *room = buffer_extend(&content->bytes, offset + size - content->bytes.size);
    if (room && bytes)
        memcpy(content->bytes.bytes + offset, bytes, size);
    return (struct part){content, 0, offset};
}

static void place_section(struct parcel_writer *writer, struct content *content, uint32_t index, uint64_t alignment) {
    const struct object_section *section = &writer->object->sections[index];
    writer->sections[index] = place(content, section->bytes, section->size, alignment);
}

/* ---- Imports ---- */

static bool is_import(const struct parcel_writer *writer, const struct object_symbol *symbol) {
    if (symbol->section == SHN_UNDEF)
        return *symbol->name && !is_one_of(symbol->name, COUNTS_SYMBOL " __tls_get_addr _GLOBAL_OFFSET_TABLE_");
    return symbol->binding != STB_LOCAL && symbol->type == STT_FUNC &&
           batch_units_link_of_symbol(writer->units, symbol->name) != NAME_ABSENT;
}

static void list_imports(struct parcel_writer *writer) {
    for (uint32_t i = 1; i < writer->object->symbol_count; i++) {
        const struct object_symbol *symbol = &writer->object->symbols[i];
        if (!is_import(writer, symbol))
            continue;
        uint32_t link = batch_units_link_of_symbol(writer->units, symbol->name);
        /* A declaration that the unit never used has a link with no address. */
        bool is_by_name = link == NAME_ABSENT || !batch_units_link(writer->units, link)->distance;
        buffer_append32(&writer->imports, is_by_name ? IMPORT_BY_NAME | (uint32_t)writer->names.size : link);
        if (is_by_name)
            buffer_append_string(&writer->names, symbol->name);
        writer->import_of[i] = (uint32_t)BUFFER_COUNT(&writer->imports, uint32_t);
    }
    buffer_extend(&writer->constants.bytes, BUFFER_COUNT(&writer->imports, uint32_t) * sizeof(uint64_t));
}

/* ---- Layout ---- */

static bool is_data(const struct object_section *section) {
    return section->flags & SHF_ALLOC && !(section->flags & SHF_EXECINSTR) &&
           !is_one_of(section->name, ENTRY_SECTION " " LABELS_SECTION " .eh_frame");
}

/* Does the work of split.c, which a plain object skips. The code gets an int3 after its last call, and its switch
 * tables. A call that is too short to go through a cell is sent to a jump that does. */
static void complete_plain_body(struct parcel_writer *writer, struct content *content, uint32_t code) {
    const struct object *object = writer->object;
    place(content, "\xcc", 1, 1);
    for (uint32_t i = code + 1; i < object->section_count && !(object->sections[i].flags & SHF_EXECINSTR); i++)
        if (is_data(&object->sections[i]) && object_section_behind(object, i, 0) == code)
            place_section(writer, content, i, sizeof(uint32_t));
    content->next_jump = (uint32_t)content->bytes.size;
    for (size_t i = 0; i < object->sections[code].relocation_count; i++)
        if (object_relocation_at(&object->sections[code], i).type == R_X86_64_PLT32)
            place(content, "\x67\xe9\0\0\0", TABLE_CALL_SIZE, 1);
}

static void add_trailer(struct parcel_writer *writer, struct content *content, uint32_t code) {
    struct lines_trailer trailer = {.ordinal = (uint32_t)(content - writer->bodies), .magic = LINES_MAGIC};
    writer->homes[code] = lines_home(trailer.ordinal);
    place(content, &trailer, sizeof trailer, 1);
}

static void place_body(struct parcel_writer *writer, const struct object_symbol *symbol,
                       const struct parcel_body *plan) {
    const struct object *object = writer->object;
    struct content *content = &writer->bodies[writer->body_count++];
    *content = (struct content){.body = *plan};
    place_section(writer, content, symbol->section, 1);
    if (!object->units.count)
        complete_plain_body(writer, content, symbol->section);
    if (writer->homes)
        add_trailer(writer, content, symbol->section);
    content->body.code_size = (uint32_t)content->bytes.size;
    content->body.align_log2 = (uint16_t)__builtin_ctzll(object->sections[symbol->section].alignment);
    if (!object->units.count)
        return;
    for (content->method = object->units.units->methods; !same_text(content->method->name, symbol->name);)
        content->method++;
    if ((content->body.label_count = content->method->label_count))
        place_section(writer, content,
                      object_section_behind(object, symbol->section, object->sections[symbol->section].size - 4),
                      sizeof(uint64_t));
}

static void place_bodies(struct parcel_writer *writer, const struct buffer *plans) {
    const struct object *object = writer->object;
    for (const struct object_symbol *symbol = object->symbols; symbol < object->symbols + object->symbol_count;
         symbol++) {
        if (symbol->type != STT_FUNC || !symbol->section || symbol->section >= object->section_count ||
            (object->units.count && !starts_with(object->sections[symbol->section].name, BODY_SECTION)))
            continue;
        uint32_t link = batch_units_link_of_symbol(writer->units, symbol->name);
        FOR_EACH (const struct parcel_body, plan, plans)
            if (plan->link == link && !writer->sections[symbol->section].content)
                place_body(writer, symbol, plan);
    }
}

/* All variables are imports, so the only writable data is pointers for the unwinder. */
static void place_constants(struct parcel_writer *writer) {
    for (uint32_t i = 1; i < writer->object->section_count; i++) {
        const struct object_section *section = &writer->object->sections[i];
        if (same_text(section->name, ".eh_frame"))
            writer->frame_section = i;
        if (!is_data(section) || writer->sections[i].content)
            continue;
        place_section(writer, &writer->constants, i, section->alignment);
        if (section->alignment > writer->alignment)
            writer->alignment = (uint32_t)section->alignment;
    }
}

static struct part *frame_at(const struct parcel_writer *writer, uint64_t offset) {
    struct part *frame = BUFFER_ITEMS(&writer->frames, struct part) + BUFFER_COUNT(&writer->frames, struct part);
    while ((--frame)->start > offset) {
    }
    return frame;
}

static void add_fixup(struct content *content, uint64_t offset, enum fixup_kind kind, uint32_t target, int64_t addend) {
    buffer_append(&content->fixups, &(struct fixup){(uint32_t)offset, kind, target, (int32_t)addend},
                  sizeof(struct fixup));
}

/* A CIE stays among the constants, and an FDE travels with its body. */
static void place_frames(struct parcel_writer *writer) {
    const struct object_section *section = &writer->object->sections[writer->frame_section];
    for (uint64_t start = 0, size; writer->frame_section && start < section->size && !writer->frames.failed;
         start += size) {
        const uint8_t *record = section->bytes + start;
        size = eh_record_size(record);
        bool is_fde = eh_is_fde(record);
        struct content *content =
            is_fde ? writer->sections[object_section_behind(writer->object, writer->frame_section, start + FDE_START)]
                         .content
                   : &writer->constants;
        struct part part = content ? place(content, record, size, sizeof(uint64_t)) : (struct part){0};
        part.start = start;
        if (is_fde && content) {
            content->body.fde_size = (uint32_t)size;
            add_fixup(content, part.offset + FDE_CIE, FIXUP_CIE, TARGET_CONSTANTS,
                      (int64_t)frame_at(writer, fde_cie(record, start))->offset);
        }
        buffer_append(&writer->frames, &part, sizeof part);
    }
}

static void place_lines(struct parcel_writer *writer) {
    struct buffer lines = {0};
    put_parcel_lines(writer->object, writer->homes, &lines);
    uint64_t offset = place(&writer->constants, lines.bytes, lines.size, sizeof(uint32_t)).offset;
    for (struct content *content = writer->bodies; content < writer->bodies + writer->body_count; content++)
        add_fixup(content, content->body.code_size - sizeof(struct lines_trailer), FIXUP_DISTANCE, TARGET_CONSTANTS,
                  (int64_t)offset);
    writer->constants.bytes.failed |= lines.failed;
    buffer_free(&lines);
}

/* ---- Relocations ---- */

/* `data16 lea x@tlsgd(%rip), %rdi` becomes a nop, and the call of __tls_get_addr() after it calls x's accessor. */
static void call_accessor(struct content *content, struct fixup fixup) {
    static const uint8_t nop[] = {0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0};
    memcpy(content->bytes.bytes + fixup.offset + sizeof(uint32_t) - sizeof nop, nop, sizeof nop);
    add_fixup(content, fixup.offset + TLS_CALL_DISTANCE, FIXUP_DISTANCE, fixup.target, -4);
}

static void call_through_jump(struct content *content, struct fixup fixup) {
    store32(content->bytes.bytes + fixup.offset, content->next_jump - fixup.offset - 4);
    add_fixup(content, content->next_jump + 2, FIXUP_CALL, fixup.target, -4);
    content->next_jump += TABLE_CALL_SIZE;
}

/* A `call` or `jmp` through the GOT becomes an unbound one, and anything else reads the import's cell. */
static void use_cell(struct content *content, struct fixup fixup) {
    uint8_t *field = content->bytes.bytes + fixup.offset;
    if (fixup.offset >= 2 && fixup.offset < content->body.code_size && is_indirect_branch(field)) {
        field[-1] = field[-1] == 0x15 ? 0xe8 : 0xe9;
        field[-2] = 0x67;
        add_fixup(content, fixup.offset, FIXUP_CALL, fixup.target, fixup.addend);
    } else {
        add_fixup(content, fixup.offset, FIXUP_DISTANCE, TARGET_CONSTANTS,
                  fixup.addend + (int64_t)((fixup.target - TARGET_FIRST_IMPORT) * sizeof(uint64_t)));
    }
}

static bool add_converted(struct content *content, struct fixup fixup, uint32_t type) {
    const struct relocation_type *how = relocation_type(type);
    bool is_import = fixup.target >= TARGET_FIRST_IMPORT, is_in_code = fixup.offset < content->body.code_size;
    uint8_t *field = content->bytes.bytes + fixup.offset;
    if (type == R_X86_64_64)
        add_fixup(content, fixup.offset, FIXUP_ADDRESS, fixup.target, fixup.addend);
    else if (type == R_X86_64_PC32 && is_in_code && fixup.target == TARGET_BODY && !content->method)
        store32(field, (uint32_t)fixup.addend - fixup.offset);
    else if (type == R_X86_64_PLT32 && is_in_code && is_import && !content->method)
        call_through_jump(content, fixup);
    else if (type == R_X86_64_PLT32 && is_in_code && is_import && fixup.offset >= 2 && is_unbound_call(field))
        add_fixup(content, fixup.offset, FIXUP_CALL, fixup.target, fixup.addend);
    else if (type == R_X86_64_PC32 || type == R_X86_64_PLT32)
        add_fixup(content, fixup.offset, FIXUP_DISTANCE, fixup.target, fixup.addend);
    else if (is_import && how->kind == RELOC_GOT_SLOT && how->base == FROM_PC && how->size == sizeof(uint32_t))
        use_cell(content, fixup);
    else if (is_import && type == R_X86_64_TLSGD)
        call_accessor(content, fixup);
    else
        return false;
    return true;
}

static int convert(struct parcel_writer *writer, struct part part, const struct object_relocation *relocation) {
    const struct object_symbol *symbol = &writer->object->symbols[relocation->symbol];
    struct content *content = part.content;
    uint64_t offset = part.offset + relocation->offset - part.start;
    uint32_t import = writer->import_of[relocation->symbol], target = TARGET_FIRST_IMPORT + import - 1;
    int64_t addend = relocation->addend;
    if (relocation->type == R_X86_64_NONE || same_text(symbol->name, "__tls_get_addr"))
        return 0;
    if (same_text(symbol->name, COUNTS_SYMBOL)) {
        target = TARGET_COUNTS;
    } else if (!import) {
        struct part to = {0};
        if (symbol->section < writer->object->section_count)
            to = writer->sections[symbol->section];
        if (to.content != content && to.content != &writer->constants)
            return refuse(writer, symbol->name);
        target = to.content == &writer->constants ? TARGET_CONSTANTS : TARGET_BODY;
        addend += (int64_t)(to.offset + symbol->value);
    }
    if (addend != (int32_t)addend)
        return refuse(writer, symbol->name);
    struct fixup fixup = {(uint32_t)offset, FIXUP_DISTANCE, target, (int32_t)addend};
    return add_converted(content, fixup, relocation->type) ? 0 : refuse(writer, symbol->name);
}

static int convert_all(struct parcel_writer *writer) {
    const struct object *object = writer->object;
    int status = 0;
    for (uint32_t i = 1; i < object->section_count; i++) {
        bool is_frames = i == writer->frame_section;
        for (size_t j = 0; (is_frames || writer->sections[i].content) && j < object->sections[i].relocation_count;
             j++) {
            struct object_relocation relocation;
            if ((status = object_read_relocation(object, &object->sections[i], j, &relocation)))
                return status;
            struct part part = is_frames ? *frame_at(writer, relocation.offset) : writer->sections[i];
            if (part.content && (status = convert(writer, part, &relocation)))
                return status;
        }
    }
    return 0;
}

/* ---- Writing ---- */

static void put_part(struct buffer *out, const void *bytes, size_t size) {
    buffer_append(out, bytes, size);
    buffer_extend(out, align_up(size, PARCEL_ALIGNMENT) - size);
}

static int compare_fixups(const void *left, const void *right) {
    uint32_t a = ((const struct fixup *)left)->offset, b = ((const struct fixup *)right)->offset;
    return (a > b) - (a < b);
}

static bool add_once(struct buffer *links, uint32_t link) {
    FOR_EACH (const uint32_t, known, links)
        if (*known == link)
            return false;
    buffer_append32(links, link);
    return !links->failed;
}

/* A call into a foreign unit counts even if it was not inlined, since the caller relies on the callee's attributes. */
static void list_crossings(const struct parcel_writer *writer, uint32_t caller, struct buffer *links) {
    FOR_EACH (const struct crossing, crossing, &writer->units->crossings)
        if (crossing->caller == caller)
            add_once(links, crossing->links.to);
}

/* A method of the batch that was inlined has a list of its own. */
static void list_inlined(const struct parcel_writer *writer, const struct unit_method *method, struct buffer *links) {
    const struct unit *unit = writer->object->units.units;
    for (uint32_t i = 0; i < method->inlined_count; i++) {
        uint32_t link = batch_units_link_of_symbol(writer->units, method->inlined[i]);
        if (link == NAME_ABSENT || !(batch_units_link(writer->units, link)->flags & LINK_IS_INLINABLE) ||
            !add_once(links, link))
            continue;
        for (uint32_t j = 0; j < unit->method_count; j++)
            if (same_text(unit->methods[j].name, method->inlined[i]))
                list_inlined(writer, &unit->methods[j], links);
    }
}

static void put_body(const struct parcel_writer *writer, struct content *content, struct buffer *out) {
    struct buffer inlined = {0};
    if (content->method)
        list_inlined(writer, content->method, &inlined);
    for (size_t i = BUFFER_COUNT(&inlined, uint32_t); i--;)
        list_crossings(writer, BUFFER_ITEMS(&inlined, uint32_t)[i], &inlined);
    list_crossings(writer, content->body.link, &inlined);
    content->body.inlined_count = (uint32_t)BUFFER_COUNT(&inlined, uint32_t);
    content->body.fixup_count = (uint32_t)BUFFER_COUNT(&content->fixups, struct fixup);
    if (content->body.fixup_count)
        qsort(content->fixups.bytes, content->body.fixup_count, sizeof(struct fixup), compare_fixups);
    put_part(out, &content->body, sizeof content->body);
    put_part(out, content->bytes.bytes, content->bytes.size);
    put_part(out, content->fixups.bytes, content->fixups.size);
    put_part(out, inlined.bytes, inlined.size);
    out->failed |= inlined.failed || content->fixups.failed;
    buffer_free(&inlined);
}

static uint32_t list_foreign_units(const struct batch_units *units, struct parcel_foreign_unit *foreign_units) {
    uint32_t count = 0;
    FOR_EACH_SOURCE (source, units)
        if (source->ir->is_foreign && source->has_members)
            foreign_units[count++] =
                (struct parcel_foreign_unit){source->ir->header->digest, source->ir->first_link, 0};
    return count;
}

static void put_parcel(const struct parcel_writer *writer, uint32_t counts_size, uint64_t microseconds,
                       struct buffer *out) {
    const struct content *constants = &writer->constants;
    const struct buffer *crossings = &writer->units->crossings;
    struct parcel_foreign_unit foreign_units[PARCEL_FOREIGN_LIMIT];
    struct parcel_header header = {.version = PARCEL_VERSION,
                                   .body_count = (uint32_t)writer->body_count,
                                   .import_count = (uint32_t)BUFFER_COUNT(&writer->imports, uint32_t),
                                   .names_size = (uint32_t)writer->names.size,
                                   .constants_size = (uint32_t)constants->bytes.size,
                                   .constants_alignment = writer->alignment,
                                   .fixup_count = (uint32_t)BUFFER_COUNT(&constants->fixups, struct fixup),
                                   .counts_size = counts_size,
                                   .foreign_count = list_foreign_units(writer->units, foreign_units),
                                   .crossing_count = (uint32_t)BUFFER_COUNT(crossings, struct crossing)};
    put_part(out, &header, sizeof header);
    put_part(out, foreign_units, header.foreign_count * sizeof *foreign_units);
    FOR_EACH (const struct crossing, crossing, crossings)
        put_part(out, &crossing->links, sizeof crossing->links);
    put_part(out, writer->imports.bytes, writer->imports.size);
    put_part(out, writer->names.bytes, writer->names.size);
    put_part(out, constants->bytes.bytes, constants->bytes.size);
    put_part(out, constants->fixups.bytes, constants->fixups.size);
    uint64_t code_size = 1;
    for (size_t i = 0; i < writer->body_count; i++)
        code_size += writer->bodies[i].body.code_size;
    for (struct content *content = writer->bodies; content < writer->bodies + writer->body_count; content++) {
        content->body.microseconds = (uint32_t)(microseconds * content->body.code_size / code_size) + 1;
        put_body(writer, content, out);
    }
    out->failed |= constants->fixups.failed;
}

static bool lay_out(struct parcel_writer *writer, const struct buffer *plans) {
    if (!writer->sections || !writer->import_of || !writer->bodies)
        return false;
    list_imports(writer);
    place_bodies(writer, plans);
    place_constants(writer);
    place_frames(writer);
    if (writer->homes)
        place_lines(writer);
    for (size_t i = 0; i < writer->body_count; i++)
        if (writer->bodies[i].bytes.failed)
            return false;
    return !writer->imports.failed && !writer->names.failed && !writer->frames.failed &&
           !writer->constants.bytes.failed;
}

int write_parcel(const struct batch_units *units, const struct object *object, const struct buffer *bodies,
                 uint32_t counts_size, uint64_t microseconds, struct buffer *out) {
    struct parcel_writer writer = {units,
                                   object,
                                   .sections = calloc(object->section_count, sizeof(struct part)),
                                   .bodies =
                                       calloc(BUFFER_COUNT(bodies, struct parcel_body) + 1, sizeof(struct content)),
                                   .alignment = sizeof(uint64_t),
                                   .import_of = calloc(object->symbol_count, sizeof(uint32_t)),
                                   .homes = has_lines(object) ? calloc(object->section_count, sizeof(uint64_t)) : NULL};
    int status = lay_out(&writer, bodies) ? convert_all(&writer) : fail_out_of_memory();
    if (!status)
        put_parcel(&writer, counts_size, microseconds, out);
    for (size_t i = 0; i <= writer.body_count; i++) {
        struct content *content = i < writer.body_count ? &writer.bodies[i] : &writer.constants;
        buffer_free(&content->bytes);
        buffer_free(&content->fixups);
    }
    buffer_free(&writer.frames);
    buffer_free(&writer.imports);
    buffer_free(&writer.names);
    free(writer.sections);
    free(writer.bodies);
    free(writer.import_of);
    free(writer.homes);
    return !status && out->failed ? fail_out_of_memory() : status;
}

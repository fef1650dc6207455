/*
 * Adds what only the assembled object could tell: the unit, and with it the id that the entries carry. Also gives
 * symbols their true names. Some sections grow, so they are written anew between the old contents and the headers.
 */
#include "aotc/compilation.h"
#include "aotc/embed/snapshot.h"
#include "base/hash.h"
#include "base/strings.h"
#include "format/snapshot.h"

#include <stdlib.h>

static uint8_t level_number(enum optimisation optimisation) {
    static const uint8_t numbers[] = {[OPTIMISE_NOTHING] = 2, [OPTIMISE_O0] = 0, [OPTIMISE_O1] = 1, [OPTIMISE_O2] = 2,
                                      [OPTIMISE_O3] = 3,      [OPTIMISE_OS] = 2, [OPTIMISE_OZ] = 2};
    return numbers[optimisation];
}

static void gather_records(struct compilation *job, struct unit *unit) {
    struct unit_method *methods = compilation_allocate(job, method_count(job) * sizeof *methods);
    for (uint32_t i = 0; methods && i < method_count(job); i++) {
        const struct method *method = method_at(job, i);
        methods[unit->method_count++] = method->record;
        if (method->record.site_count)
            methods[i].sites = BUFFER_ITEMS(&job->sites, struct unit_site) + method->first_site;
        if (method->record.inlined_count)
            methods[i].inlined = BUFFER_ITEMS(&job->inlined, const char *) + method->first_inlined;
    }
    struct unit_variable *variables = compilation_allocate(job, variable_count(job) * sizeof *variables);
    for (uint32_t i = 0; variables && i < variable_count(job); i++)
        variables[unit->variable_count++] = variable_at(job, i)->record;
    unit->methods = methods;
    unit->variables = variables;
    unit->coverage = job->coverage;
    unit->fingerprints = job->fingerprints.bytes;
    unit->fingerprints_size = job->fingerprints.size;
}

/* The id is a hash of the rest, so units that share one are alike. */
static uint64_t write_unit(struct compilation *job, struct buffer *out) {
    const char *source = job->options->source ? job->options->source : job->inputs[0].name;
    struct unit unit = {.source = source, .opt_level = level_number(job->options->optimisation)};
    gather_records(job, &unit);
    unit_write(&unit, out);
    unit.id = hash_bytes(0, out->bytes, out->size) >> (64 - UNIT_ID_BITS);
    out->size = 0;
    unit_write(&unit, out);
    return unit.id;
}

/* The cast is safe: a buffer's bytes are aligned, and LLVM aligns the tables in the image. */
static Elf64_Shdr *header_at(const struct buffer *image, uint32_t index) {
    return (Elf64_Shdr *)(image->bytes + BUFFER_ITEMS(image, Elf64_Ehdr)->e_shoff) + index;
}

static uint32_t find_section(const struct object *object, const char *name) {
    uint32_t index = object->section_count - 1;
    while (index && !same_text(object->sections[index].name, name))
        index--;
    return index;
}

/* Fills `strings` with a longer string table, if any name needs one. */
static void restore_names(struct buffer *image, const Elf64_Shdr *table, struct buffer *strings) {
    const Elf64_Shdr *names = header_at(image, table->sh_link);
    const char *old = (const char *)image->bytes + names->sh_offset;
    Elf64_Sym *symbols = (Elf64_Sym *)(image->bytes + table->sh_offset);
    for (Elf64_Sym *symbol = symbols; symbol < symbols + table->sh_size / sizeof *symbol; symbol++) {
        if (symbol->st_info == ELF64_ST_INFO(STB_LOCAL, STT_FUNC) && starts_with(old + symbol->st_name, BODY_PREFIX))
            symbol->st_name += strlen(BODY_PREFIX);
        const char *name = old + symbol->st_name;
        if (!starts_with(name, ENCODED_PREFIX))
            continue;
        if (!strings->size)
            buffer_append(strings, old, names->sh_size);
        symbol->st_name = (uint32_t)strings->size;
        decode_odd_name(name, strings);
    }
}

static void move_section(Elf64_Shdr *header, uint64_t size, uint64_t *end) {
    header->sh_offset = *end;
    header->sh_size = size;
    *end += size;
}

void finish_object(struct compilation *job, struct buffer *image, const struct object *object, struct buffer *out) {
    struct buffer unit = {0}, strings = {0};
    uint64_t id = write_unit(job, &unit);
    for (uint32_t i = 0; i < method_count(job); i++)
        if (!method_at(job, i)->record.pin)
            store64(image->bytes + (method_at(job, i)->entry - image->bytes), unit_key(id, i));
    store64(image->bytes + header_at(image, find_section(object, PLACES_SECTION))->sh_offset, id);
    const Elf64_Shdr *symbols = header_at(image, find_section(object, ".symtab"));
    restore_names(image, symbols, &strings);

    Elf64_Ehdr *file = BUFFER_ITEMS(image, Elf64_Ehdr);
    uint64_t headers = file->e_shoff, end = headers;
    uint32_t snapshot = job->snapshot ? find_section(object, SNAPSHOT_SECTION) : 0;
    if (snapshot)
        move_section(header_at(image, snapshot), complete_snapshot_size(job, &object->sections[snapshot]), &end);
    uint64_t snapshot_end = end;
    move_section(header_at(image, find_section(object, UNIT_SECTION)), unit.size, &end);
    if (strings.size)
        move_section(header_at(image, symbols->sh_link), strings.size, &end);
    file->e_shoff = align_up(end, sizeof(uint64_t));

    /* A snapshot can be most of the object, so it is written in place, and the buffer grows only once. */
    if (buffer_make_room(out, file->e_shoff + image->size - headers)) {
        memcpy(out->bytes, image->bytes, headers);
        if (snapshot)
            complete_snapshot(job, &object->sections[snapshot], out->bytes + headers);
        out->size = snapshot_end;
    }
    buffer_append(out, unit.bytes, unit.size);
    buffer_append(out, strings.bytes, strings.size);
    buffer_extend(out, file->e_shoff - end);
    buffer_append(out, image->bytes + headers, image->size - headers);
    job->out_of_memory |= unit.failed || strings.failed || out->failed;
    buffer_free(&unit);
    buffer_free(&strings);
}

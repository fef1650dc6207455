/* Section numbers in comments are those of the DWARF 5 standard. */
#include "format/dwarf_moves.h"

#include <stdlib.h>

enum { TAG_VARIABLE = 0x34 };
enum { UNIT_TYPE = 2, UNIT_SKELETON = 4 };
enum { LINE_EXTENDED = 0, LINE_FIXED_ADVANCE_PC = 9, LINE_SET_ADDRESS = 2 };

enum attribute {
    AT_LOCATION = 0x02,
    AT_NAME = 0x03,
    AT_STMT_LIST = 0x10,
    AT_LOW_PC = 0x11,
    AT_HIGH_PC = 0x12,
    AT_FRAME_BASE = 0x40,
    AT_RANGES = 0x55,
    AT_ADDR_BASE = 0x73,
    AT_GNU_ADDR_BASE = 0x2133,
};

enum operation {
    OP_ADDR = 0x03,
    OP_DEREF = 0x06,
    OP_CONSTU = 0x10,
    OP_CONSTS,
    OP_MUL = 0x1e,
    OP_PLUS = 0x22,
    OP_PLUS_UCONST,
    OP_LIT0 = 0x30,
    OP_REG31 = 0x6f,
    OP_PIECE = 0x93,
    OP_DEREF_SIZE,
    OP_FORM_TLS_ADDRESS = 0x9b,
    OP_BIT_PIECE = 0x9d,
    OP_STACK_VALUE = 0x9f,
    OP_GNU_PUSH_TLS_ADDRESS = 0xe0,
};

enum form {
    FORM_ADDR = 0x01,
    FORM_BLOCK2 = 0x03,
    FORM_BLOCK4,
    FORM_DATA2,
    FORM_DATA4,
    FORM_DATA8,
    FORM_STRING,
    FORM_BLOCK,
    FORM_BLOCK1,
    FORM_DATA1,
    FORM_FLAG,
    FORM_SDATA,
    FORM_STRP,
    FORM_UDATA,
    FORM_REF_ADDR,
    FORM_REF1,
    FORM_REF2,
    FORM_REF4,
    FORM_REF8,
    FORM_REF_UDATA,
    FORM_INDIRECT,
    FORM_SEC_OFFSET,
    FORM_EXPRLOC,
    FORM_FLAG_PRESENT,
    FORM_STRX,
    FORM_ADDRX,
    FORM_REF_SUP4,
    FORM_STRP_SUP,
    FORM_DATA16,
    FORM_LINE_STRP,
    FORM_REF_SIG8,
    FORM_IMPLICIT_CONST,
    FORM_LOCLISTX,
    FORM_RNGLISTX,
    FORM_REF_SUP8,
    FORM_STRX1,
    FORM_STRX2,
    FORM_STRX3,
    FORM_STRX4,
    FORM_ADDRX1,
    FORM_ADDRX2,
    FORM_ADDRX3,
    FORM_ADDRX4,
    FORM_GNU_ADDR_INDEX = 0x1f01,
    FORM_GNU_STR_INDEX,
    FORM_GNU_REF_ALT = 0x1f20,
    FORM_GNU_STRP_ALT,
};

struct unit {
    size_t start, first_entry, end; /* in .debug_info */
    uint64_t abbreviations;
    uint8_t version, offset_size;
    bool is_wanted, is_relocated;
};

/* Addresses are read from the original and written to the copy, so what two entries share is corrected only once. */
struct job {
    const struct dwarf *original;
    struct dwarf *copy;
    const struct relocation_plan *plan;
    struct buffer units;
    struct buffer abbreviations; /* of the current unit: a reader for each code, from 1 on */
    uint64_t base;               /* of its lists */
    bool has_met_move, has_relocated_addresses;
};

static struct reader read_from(const struct job *job, enum dwarf_section section, uint64_t offset) {
    struct reader reader = reader_over(job->original->sections[section].bytes, job->original->sections[section].size);
    read_bytes(&reader, offset);
    return reader;
}

static uint8_t *copy_of(const struct job *job, enum dwarf_section section, const uint8_t *original) {
    return job->copy->sections[section].bytes + (original - job->original->sections[section].bytes);
}

/* `size` is at most 8. */
static uint64_t read_number(struct reader *reader, size_t size) {
    uint64_t value = 0;
    const uint8_t *bytes = read_bytes(reader, size);
    if (bytes)
        memcpy(&value, bytes, size);
    return value;
}

static struct reader read_part(struct reader *reader, uint64_t size) {
    const uint8_t *bytes = read_bytes(reader, size);
    return reader_over(bytes, bytes ? size : 0);
}

/* 7.4. Returns what the length covers. */
static struct reader read_contribution(struct reader *section, uint8_t *offset_size) {
    uint32_t length = read32(section);
    *offset_size = length == UINT32_MAX ? 8 : 4;
    return read_part(section, length == UINT32_MAX ? read64(section) : length);
}

static uint64_t offset_in(struct reader value) {
    return read_number(&value, reader_left(&value) == 8 ? 8 : 4);
}

/* ---- Addresses ---- */

static int compare_moves(const void *left, const void *right) {
    const struct move *a = left, *b = right;
    return a->home != b->home ? (a->home > b->home) - (a->home < b->home) : (a->size > b->size) - (a->size < b->size);
}

void moves_sort(struct buffer *moves) {
    if (moves->size)
        qsort(moves->bytes, BUFFER_COUNT(moves, struct move), sizeof(struct move), compare_moves);
}

const struct move *move_at(const struct buffer *moves, uint64_t address) {
    const struct move *items = BUFFER_ITEMS(moves, struct move);
    size_t low = 0, high = BUFFER_COUNT(moves, struct move);
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (items[middle].home <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low && address - items[low - 1].home <= items[low - 1].size ? &items[low - 1] : NULL;
}

/* Linkers mark what they discarded with 0, 1, -1 or -2. Debuggers take 0 to mean that code is nowhere. */
static uint64_t translate(struct job *job, uint64_t address) {
    const struct relocation_plan *plan = job->plan;
    if (address + 2 <= 3)
        return address;
    bool is_home = address >= plan->homes_start && address < plan->homes_end;
    const struct move *move = move_at(&plan->moves, address);
    /* Where a body ends, one that is not resident may start. */
    if (!move || (is_home && address == move->home + move->size))
        return is_home ? 0 : address + plan->bias;
    job->has_met_move = true;
    return move->address + (address - move->home);
}

static void relocate_address(struct job *job, enum dwarf_section section, const uint8_t *field) {
    if (field)
        store64(copy_of(job, section, field), translate(job, load64(field)));
}

/* The end of one body may be the start of the next. */
static void relocate_end(struct job *job, const uint8_t *field) {
    uint64_t last = field && load64(field) ? translate(job, load64(field) - 1) : 0;
    if (field)
        store64(copy_of(job, DWARF_info, field), last ? last + 1 : 0);
}

/* 7.7.1. A variable that the optimiser has split has an address for each piece. This knows the operations that describe
 * such pieces, and stops at any other. */
static void relocate_expression(struct job *job, enum dwarf_section section, struct reader expression) {
    for (;;) {
        uint8_t operation = read8(&expression);
        switch (operation) {
        case OP_ADDR:
            relocate_address(job, section, read_bytes(&expression, 8));
            break;
        case OP_BIT_PIECE:
            read_varint(&expression);
            __attribute__((fallthrough));
        case OP_CONSTU:
        case OP_CONSTS:
        case OP_PLUS_UCONST:
        case OP_PIECE:
        case OP_DEREF_SIZE:
            read_varint(&expression);
            break;
        case OP_DEREF:
        case OP_MUL:
        case OP_PLUS:
        case OP_STACK_VALUE:
            break;
        default:
            if (operation < OP_LIT0 || operation > OP_REG31)
                return;
        }
    }
}

/* 6.2.4 and 6.2.5. */
static void relocate_lines(struct job *job, uint64_t offset) {
    uint8_t offset_size;
    struct reader section = read_from(job, DWARF_line, offset), program = read_contribution(&section, &offset_size);
    uint64_t version = read_number(&program, 2);
    read_bytes(&program, version >= 5 ? 2 : 0);
    struct reader header = read_part(&program, read_number(&program, offset_size));
    read_bytes(&header, version >= 4 ? 5 : 4);
    uint8_t first_special = read8(&header);
    const uint8_t *operand_counts = read_bytes(&header, first_special - 1u);
    while (operand_counts && reader_left(&program)) {
        uint8_t opcode = read8(&program);
        if (opcode == LINE_EXTENDED) {
            struct reader operation = read_part(&program, read_varint(&program));
            if (read8(&operation) == LINE_SET_ADDRESS)
                relocate_address(job, DWARF_line, read_bytes(&operation, 8));
        } else if (opcode == LINE_FIXED_ADVANCE_PC && opcode < first_special) {
            read_bytes(&program, 2);
        } else if (opcode < first_special) {
            for (uint8_t i = 0; i < operand_counts[opcode - 1]; i++)
                read_varint(&program);
        }
    }
}

/* 7.27. `base` is past the header. Version 4's table, for split units, has none, and is corrected whole. */
static void relocate_address_table(struct job *job, const struct unit *unit, uint64_t base) {
    struct reader table = read_from(job, DWARF_addr, unit->version >= 5 ? base - 2 * unit->offset_size : 0);
    if (unit->version < 5 && job->has_relocated_addresses && !job->plan->is_duplicate)
        return;
    job->has_relocated_addresses = true;
    if (unit->version >= 5) {
        table = read_contribution(&table, &(uint8_t){0});
        read32(&table);
    }
    while (reader_left(&table))
        relocate_address(job, DWARF_addr, read_bytes(&table, 8));
}

/* Lists of ranges and of locations, up to version 4. LLVM writes those of version 5 with indices and offsets alone. */
static void relocate_list(struct job *job, enum dwarf_section section, uint64_t offset) {
    struct reader list = read_from(job, section, offset);
    uint64_t base = job->base;
    for (const uint8_t *pair; (pair = read_bytes(&list, 16)) && (load64(pair) || load64(pair + 8));) {
        uint64_t start = load64(pair), end = load64(pair + 8);
        if (start == UINT64_MAX) {
            base = end;
            relocate_address(job, section, pair + 8);
            continue;
        }
        if (!base && start) {
            uint64_t moved = translate(job, start);
            store64(copy_of(job, section, pair), moved ? moved : 1);
            store64(copy_of(job, section, pair + 8), moved ? moved + (end - start) : 1);
        }
        if (section == DWARF_loc)
            relocate_expression(job, section, read_part(&list, read_number(&list, 2)));
    }
}

/* ---- Entries ---- */

/* 7.5.3. Leaves a reader at the tag of each abbreviation. Compilers number them from 1. */
static void read_abbreviations(struct job *job, const struct unit *unit) {
    struct reader reader = read_from(job, DWARF_abbrev, unit->abbreviations);
    job->abbreviations.size = 0;
    for (uint64_t code = 1; read_varint(&reader) == code; code++) {
        buffer_append(&job->abbreviations, &reader, sizeof reader);
        read_varint(&reader);
        read8(&reader);
        for (uint64_t name = 1; name;) {
            name = read_varint(&reader);
            if (read_varint(&reader) == FORM_IMPLICIT_CONST)
                read_varint(&reader);
        }
    }
}

/* 7.5.5. Returns the value's bytes, without any length before them. */
static struct reader read_value(const struct unit *unit, struct reader *entry, uint64_t form) {
    static const uint8_t sizes[] = {
        [FORM_ADDR] = 8,    [FORM_DATA1] = 1,    [FORM_DATA2] = 2,    [FORM_DATA4] = 4,    [FORM_DATA8] = 8,
        [FORM_DATA16] = 16, [FORM_FLAG] = 1,     [FORM_REF1] = 1,     [FORM_REF2] = 2,     [FORM_REF4] = 4,
        [FORM_REF8] = 8,    [FORM_REF_SIG8] = 8, [FORM_REF_SUP4] = 4, [FORM_REF_SUP8] = 8, [FORM_STRX1] = 1,
        [FORM_STRX2] = 2,   [FORM_STRX3] = 3,    [FORM_STRX4] = 4,    [FORM_ADDRX1] = 1,   [FORM_ADDRX2] = 2,
        [FORM_ADDRX3] = 3,  [FORM_ADDRX4] = 4};
    const uint8_t *start = entry->at;
    switch (form) {
    case FORM_REF_ADDR:
        return read_part(entry, unit->version == 2 ? 8 : unit->offset_size);
    case FORM_STRP:
    case FORM_LINE_STRP:
    case FORM_STRP_SUP:
    case FORM_SEC_OFFSET:
    case FORM_GNU_REF_ALT:
    case FORM_GNU_STRP_ALT:
        return read_part(entry, unit->offset_size);
    case FORM_BLOCK1:
        return read_part(entry, read8(entry));
    case FORM_BLOCK2:
        return read_part(entry, read_number(entry, 2));
    case FORM_BLOCK4:
        return read_part(entry, read32(entry));
    case FORM_BLOCK:
    case FORM_EXPRLOC:
        return read_part(entry, read_varint(entry));
    case FORM_STRING:
        read_string(entry);
        break;
    case FORM_SDATA:
    case FORM_UDATA:
    case FORM_REF_UDATA:
    case FORM_STRX:
    case FORM_ADDRX:
    case FORM_LOCLISTX:
    case FORM_RNGLISTX:
    case FORM_GNU_ADDR_INDEX:
    case FORM_GNU_STR_INDEX:
        while (read8(entry) & 0x80) {
        }
        break;
    case FORM_FLAG_PRESENT:
    case FORM_IMPLICIT_CONST:
        break;
    default:
        /* Any other size is unknown, which ends the unit. */
        return read_part(entry, form < COUNT_OF(sizes) && sizes[form] ? sizes[form] : UINT64_MAX);
    }
    return reader_over(start, (size_t)(entry->at - start));
}

static int compare_offset(const void *key, const void *item) {
    size_t offset = *(const size_t *)key;
    const struct unit *unit = item;
    return offset < unit->start ? -1 : offset >= unit->end;
}

static void want_unit_at(const struct job *job, size_t offset) {
    struct unit *unit =
        bsearch(&offset, job->units.bytes, BUFFER_COUNT(&job->units, struct unit), sizeof *unit, compare_offset);
    if (unit)
        unit->is_wanted = true;
}

static void relocate_attribute(struct job *job, const struct unit *unit, uint64_t name, uint64_t form,
                               struct reader value) {
    bool is_list =
        unit->version < 4 ? form == FORM_DATA4 || form == FORM_DATA8 : unit->version == 4 && form == FORM_SEC_OFFSET;
    if (form == FORM_ADDR && name == AT_HIGH_PC)
        relocate_end(job, read_bytes(&value, 8));
    else if (form == FORM_ADDR)
        relocate_address(job, DWARF_info, read_bytes(&value, 8));
    else if (form == FORM_EXPRLOC)
        relocate_expression(job, DWARF_info, value);
    else if (form == FORM_REF_ADDR)
        want_unit_at(job, offset_in(value));
    else if (name == AT_STMT_LIST)
        relocate_lines(job, offset_in(value));
    else if (name == AT_ADDR_BASE || name == AT_GNU_ADDR_BASE)
        relocate_address_table(job, unit, offset_in(value));
    else if (is_list && name == AT_RANGES)
        relocate_list(job, DWARF_ranges, offset_in(value));
    else if (is_list && (name == AT_LOCATION || name == AT_FRAME_BASE))
        relocate_list(job, DWARF_loc, offset_in(value));
}

static bool is_thread_local(struct reader location) {
    uint8_t last = reader_left(&location) > 8 ? location.end[-1] : 0;
    return read8(&location) != OP_ADDR && (last == OP_FORM_TLS_ADDRESS || last == OP_GNU_PUSH_TLS_ADDRESS);
}

/* False at the end of the unit, or of what can be understood. */
static bool relocate_entry(struct job *job, const struct unit *unit, struct reader *entries, bool is_first) {
    uint64_t code = read_varint(entries);
    if (!code || code > BUFFER_COUNT(&job->abbreviations, struct reader))
        return !code && !entries->failed;
    struct reader layout = BUFFER_ITEMS(&job->abbreviations, struct reader)[code - 1], entry_name = {0};
    bool is_variable = read_varint(&layout) == TAG_VARIABLE;
    read8(&layout);
    for (uint64_t name; (name = read_varint(&layout)) && !entries->failed;) {
        uint64_t form = read_varint(&layout);
        if (form == FORM_IMPLICIT_CONST)
            read_varint(&layout);
        if (form == FORM_INDIRECT)
            form = read_varint(entries);
        struct reader value = read_value(unit, entries, form);
        relocate_attribute(job, unit, name, form, value);
        if (is_first && name == AT_LOW_PC && form == FORM_ADDR)
            job->base = read64(&value);
        if (name == AT_NAME && (form == FORM_STRP || (form >= FORM_STRX1 && form <= FORM_STRX4)))
            entry_name = value;
        /* Under the name of the first string, it no longer hides the original. */
        if (job->plan->is_duplicate && is_variable && name == AT_LOCATION && entry_name.at && is_thread_local(value))
            memset(copy_of(job, DWARF_info, entry_name.at), 0, reader_left(&entry_name));
    }
    return !entries->failed;
}

/* ---- Units ---- */

/* 7.5.1. Type units hold no address. */
static void find_units(struct job *job) {
    const uint8_t *start = job->original->sections[DWARF_info].bytes;
    for (struct reader section = read_from(job, DWARF_info, 0); reader_left(&section);) {
        struct unit unit = {.start = (size_t)(section.at - start), .is_wanted = !job->plan->is_duplicate};
        struct reader header = read_contribution(&section, &unit.offset_size);
        unit.version = (uint8_t)read_number(&header, 2);
        uint64_t type = unit.version >= 5 ? read_number(&header, 2) & 0xff : 0;
        unit.abbreviations = read_number(&header, unit.offset_size);
        read_bytes(&header, unit.version < 5 ? 1 : type == UNIT_SKELETON ? 8 : 0);
        if (header.failed || type == UNIT_TYPE)
            continue;
        unit.first_entry = (size_t)(header.at - start);
        unit.end = (size_t)(section.at - start);
        buffer_append(&job->units, &unit, sizeof unit);
    }
}

/* The first entry leads to the unit's lines, which tell whether it has a body that moved. */
static void relocate_unit(struct job *job, struct unit *unit) {
    struct reader section = read_from(job, DWARF_info, unit->first_entry);
    struct reader entries = read_part(&section, unit->end - unit->first_entry);
    read_abbreviations(job, unit);
    job->base = 0;
    job->has_met_move = false;
    bool goes_on = relocate_entry(job, unit, &entries, true);
    unit->is_relocated = unit->is_wanted |= job->has_met_move;
    while (unit->is_wanted && goes_on)
        goes_on = relocate_entry(job, unit, &entries, false);
}

static void relocate_units(struct job *job) {
    FOR_EACH (struct unit, unit, &job->units)
        relocate_unit(job, unit);
    /* A unit that another refers into is wanted too. */
    for (bool is_done = false; !is_done;) {
        is_done = true;
        FOR_EACH (struct unit, unit, &job->units) {
            if (unit->is_wanted && !unit->is_relocated) {
                relocate_unit(job, unit);
                is_done = false;
            }
        }
    }
    /* Debuggers pass over a unit with no entries. */
    FOR_EACH (const struct unit, unit, &job->units)
        if (!unit->is_wanted)
            memset(job->copy->sections[DWARF_info].bytes + unit->first_entry, 0, unit->end - unit->first_entry);
}

bool dwarf_relocate(struct dwarf *dwarf, struct relocation_plan *plan) {
    static const enum dwarf_section read[] = {DWARF_info, DWARF_abbrev, DWARF_line,
                                              DWARF_addr, DWARF_ranges, DWARF_loc};
    struct dwarf original = {0};
    bool failed = plan->moves.failed;
    for (size_t i = 0; i < COUNT_OF(read); i++) {
        buffer_append(&original.sections[read[i]], dwarf->sections[read[i]].bytes, dwarf->sections[read[i]].size);
        failed |= original.sections[read[i]].failed || dwarf->sections[read[i]].failed;
    }
    moves_sort(&plan->moves);
    struct job job = {.original = &original, .copy = dwarf, .plan = plan};
    if (!failed) {
        find_units(&job);
        relocate_units(&job);
    }
    failed |= job.units.failed || job.abbreviations.failed;
    buffer_free(&job.units);
    buffer_free(&job.abbreviations);
    dwarf_free(&original);
    return !failed;
}

/* 7.21. The pairs of an address and a length are aligned from the start of their set. */
void dwarf_relocate_aranges(struct buffer *section, const struct relocation_plan *plan) {
    struct job job = {.plan = plan};
    for (struct reader sets = reader_over(section->bytes, section->size); reader_left(&sets);) {
        uint8_t offset_size;
        struct reader set = read_contribution(&sets, &offset_size);
        read_bytes(&set, offset_size == 4 ? 12 : 20);
        for (const uint8_t *pair; (pair = read_bytes(&set, 16));)
            store64(section->bytes + (pair - section->bytes), translate(&job, load64(pair)));
    }
}

void dwarf_free(struct dwarf *dwarf) {
    for (size_t i = 0; i < DWARF_SECTION_COUNT; i++)
        buffer_free(&dwarf->sections[i]);
}

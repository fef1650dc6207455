/*
 * Tokens, in order: the shape; the FDE, if any; each label word; the code. docs/reference/format-linked.md has the
 * encoding. Operands are big-endian, so that the bytes which nearby targets share follow the escape and join its match.
 */
#include "format/body/record.h"

#include "format/eh_frame.h"
#include "format/table.h"

/* Bytes that are rare in x86-64 code. */
enum {
    ESCAPE_CALL = 0xa2,  /* call *target(%rip); 2 bytes: the entry's index */
    ESCAPE_NEAR = 0xa6,  /* a displacement; 3 bytes: its target from the anchor, signed */
    ESCAPE_JUMP = 0x9b,  /* a branch within the body; 2 bytes: its target from the start */
    ESCAPE_OTHER = 0xa7, /* followed by one of the next two, or by an escape byte that stands for itself */
    OTHER_FAR = 0,       /* a displacement; 4 bytes: its target from the anchor */
    OTHER_LABELS = 1,    /* a displacement; 4 bytes: its target from the body's labels */
};

static bool is_escape(uint8_t byte) {
    return byte == ESCAPE_CALL || byte == ESCAPE_NEAR || byte == ESCAPE_JUMP || byte == ESCAPE_OTHER;
}

static uint8_t *put_operand(uint8_t *to, uint32_t value, unsigned size) {
    while (size--)
        *to++ = (uint8_t)(value >> 8 * size);
    return to;
}

static uint32_t read_operand(struct reader *reader, unsigned size) {
    uint32_t value = 0;
    while (size--)
        value = value << 8 | read8(reader);
    return value;
}

static uint8_t *put_shape(uint8_t *to, const struct body_shape *shape) {
    to = put_varint(to, shape->code_size);
    to = put_varint(to, shape->fde_size);
    to = put_varint(to, shape->label_count);
    *to++ = shape->align_log2;
    return to;
}

static bool is_sound_shape(uint64_t code_size, uint64_t label_count, uint64_t fde_size, uint8_t align_log2) {
    return code_size <= BODY_SIZE_LIMIT && label_count <= BODY_SIZE_LIMIT / 8 && fde_size <= BODY_SIZE_LIMIT &&
           (!fde_size || fde_size >= FDE_MIN_SIZE) && align_log2 <= BODY_ALIGN_LOG2_LIMIT;
}

static bool read_shape(struct reader *reader, struct body_shape *out) {
    uint64_t code_size = read_varint(reader), fde_size = read_varint(reader), label_count = read_varint(reader);
    uint8_t align_log2 = read8(reader);
    *out = (struct body_shape){(uint32_t)code_size, (uint32_t)label_count, (uint32_t)fde_size, align_log2};
    return !reader->failed && is_sound_shape(code_size, label_count, fde_size, align_log2);
}

bool record_is_sound(const struct body_shape *shape) {
    return is_sound_shape(shape->code_size, shape->label_count, shape->fde_size, shape->align_log2);
}

/* ---- Encoding ---- */

size_t record_token_bound(const struct body_shape *shape) {
    return 4 * VARINT_MAX_SIZE + 2 * (size_t)shape->code_size + shape->fde_size + 5 * (size_t)shape->label_count;
}

static bool has_sound_fde(const struct body_view *view) {
    const uint8_t *fde = view->place.fde.bytes;
    uint32_t size = view->shape.fde_size;
    return size >= FDE_MIN_SIZE && eh_record_size(fde) == size && load32(fde + FDE_RANGE) <= view->shape.code_size &&
           (uint32_t)fde_start(fde, view->place.fde.address) == (uint32_t)view->place.code.address &&
           (!fde[FDE_AUGMENTATION] || (fde[FDE_AUGMENTATION] == 4 && size >= FDE_LSDA + 4));
}

static uint8_t *encode_fde(uint8_t *to, const struct body_view *view, uint64_t anchor) {
    const uint8_t *fde = view->place.fde.bytes;
    uint64_t address = view->place.fde.address;
    uint32_t size = view->shape.fde_size;
    if (!has_sound_fde(view))
        return NULL;
    bool has_lsda = fde[FDE_AUGMENTATION] != 0;

    to = put_operand(to, (uint32_t)(fde_cie(fde, address) - anchor), 4);
    to = put_varint(to, view->shape.code_size - load32(fde + FDE_RANGE));
    *to++ = fde[FDE_AUGMENTATION];
    if (has_lsda) {
        /* Zero means none, and no LSDA lies at the anchor. */
        uint32_t lsda = load32(fde + FDE_LSDA);
        to = put_operand(to, lsda ? (uint32_t)(address + FDE_LSDA + lsda - anchor) : 0, 4);
    }
    for (uint32_t at = FDE_LSDA + 4 * has_lsda; at < size; at++)
        *to++ = fde[at];
    return to;
}

static uint8_t *encode_labels(uint8_t *to, const struct body_view *view) {
    for (size_t i = 0; i < view->shape.label_count; i++) {
        uint64_t label = load64(view->place.labels.bytes + 8 * i), offset = label - view->place.code.address;
        if (label && offset > view->shape.code_size)
            return NULL;
        to = put_varint(to, label ? offset + 1 : 0);
    }
    return to;
}

/* Takes anything that looks like a long branch for one. A wrong guess costs nothing, since decoding undoes it. */
static uint8_t *encode_plain(uint8_t *to, const struct body_view *view, uint32_t at, uint32_t end) {
    const uint8_t *code = view->place.code.bytes;
    while (at < end) {
        uint8_t byte = code[at++];
        if (is_escape(byte))
            *to++ = ESCAPE_OTHER;
        *to++ = byte;
        bool branch = byte == 0xe9 || ((byte & 0xf0) == 0x80 && at >= 2 && code[at - 2] == 0x0f);
        if (!branch || end - at < 4)
            continue;
        uint32_t target = at + 4 + load32(code + at);
        if (target <= view->shape.code_size && target <= UINT16_MAX) {
            *to++ = ESCAPE_JUMP;
            to = put_operand(to, target, 2);
            at += 4;
        }
    }
    return to;
}

/* Encodes the code from `at` to the end of the displacement at `site`. */
static uint8_t *encode_through_site(uint8_t *to, const struct body_view *view, uint64_t anchor, uint32_t at,
                                    uint32_t site, bool to_labels) {
    const uint8_t *field = view->place.code.bytes + site;
    uint32_t base = (uint32_t)(to_labels ? view->place.labels.address : anchor);
    uint32_t target = (uint32_t)view->place.code.address + site + 4 + load32(field) - base;
    if (!to_labels && site - at >= 2 && field[-2] == 0xff && field[-1] == 0x15 &&
        target % sizeof(struct entry) == offsetof(struct entry, target) &&
        target / sizeof(struct entry) <= UINT16_MAX) {
        to = encode_plain(to, view, at, site - 2);
        *to++ = ESCAPE_CALL;
        return put_operand(to, target / sizeof(struct entry), 2);
    }
    to = encode_plain(to, view, at, site);
    if (!to_labels && target + (1u << 23) < 1u << 24) {
        *to++ = ESCAPE_NEAR;
        return put_operand(to, target, 3);
    }
    *to++ = ESCAPE_OTHER;
    *to++ = to_labels ? OTHER_LABELS : OTHER_FAR;
    return put_operand(to, target, 4);
}

static uint8_t *encode_code(uint8_t *to, const struct body_view *view, uint64_t anchor) {
    struct reader sites = reader_over(view->sites, view->sites_size);
    uint64_t at = 0, site = 0;
    while (reader_left(&sites)) {
        uint64_t step = read_varint(&sites);
        site += step >> 1;
        if (sites.failed || site < at || site + 4 > view->shape.code_size)
            return NULL;
        to = encode_through_site(to, view, anchor, (uint32_t)at, (uint32_t)site, step & 1);
        at = site + 4;
    }
    return encode_plain(to, view, (uint32_t)at, view->shape.code_size);
}

size_t record_encode(const struct body_view *view, uint64_t anchor, uint8_t *tokens) {
    uint8_t *to = put_shape(tokens, &view->shape);
    if (!record_is_sound(&view->shape))
        return 0;
    if (view->shape.fde_size && !(to = encode_fde(to, view, anchor)))
        return 0;
    if (!(to = encode_labels(to, view)) || !(to = encode_code(to, view, anchor)))
        return 0;
    return (size_t)(to - tokens);
}

/* ---- Decoding ---- */

bool record_shape(const uint8_t *tokens, size_t size, struct body_shape *out) {
    struct reader reader = reader_over(tokens, size);
    return read_shape(&reader, out);
}

static bool decode_fde(struct reader *tokens, const struct body_shape *shape, uint32_t anchor,
                       const struct body_place *place) {
    uint8_t *fde = place->fde.bytes;
    uint32_t address = (uint32_t)place->fde.address;
    eh_set_record_size(fde, shape->fde_size);
    fde_set_cie(fde, address, anchor + read_operand(tokens, 4));
    fde_set_start(fde, address, place->code.address);
    store32(fde + FDE_RANGE, shape->code_size - (uint32_t)read_varint(tokens));
    fde[FDE_AUGMENTATION] = read8(tokens);
    bool has_lsda = fde[FDE_AUGMENTATION] != 0;
    if (has_lsda) {
        if (shape->fde_size < FDE_LSDA + 4)
            return false;
        uint32_t lsda = read_operand(tokens, 4);
        store32(fde + FDE_LSDA, lsda ? anchor + lsda - (address + FDE_LSDA) : 0);
    }
    for (uint32_t at = FDE_LSDA + 4 * has_lsda; at < shape->fde_size; at++)
        fde[at] = read8(tokens);
    return true;
}

static bool decode_labels(struct reader *tokens, const struct body_shape *shape, const struct body_place *place) {
    for (size_t i = 0; i < shape->label_count; i++) {
        uint64_t label = read_varint(tokens);
        if (label > (uint64_t)shape->code_size + 1)
            return false;
        store64(place->labels.bytes + 8 * i, label ? place->code.address + label - 1 : 0);
    }
    return true;
}

/* How many of the word's bytes, from the lowest, are sure to be no escape. */
static unsigned count_plain_bytes(uint64_t word) {
    enum { SHARED_BITS = (uint8_t)~(ESCAPE_CALL ^ ESCAPE_OTHER) };
    _Static_assert((ESCAPE_NEAR & SHARED_BITS) == ESCAPE_CALL && (ESCAPE_OTHER & SHARED_BITS) == ESCAPE_CALL,
                   "one comparison finds three escapes");
    const uint64_t ones = UINT64_MAX / 0xff;
    uint64_t three = (word & ones * SHARED_BITS) ^ ones * ESCAPE_CALL, jump = word ^ ones * ESCAPE_JUMP;
    uint64_t zeros = (((three - ones) & ~three) | ((jump - ones) & ~jump)) & ones * 0x80;
    return zeros ? (unsigned)__builtin_ctzll(zeros) / 8 : sizeof word;
}

static bool decode_code(struct reader tokens, uint32_t size, uint32_t anchor, const struct body_place *place,
                        const struct site_watcher *watcher) {
    uint8_t *code = place->code.bytes;
    uint32_t start = (uint32_t)place->code.address, at = 0;
    while (tokens.at < tokens.end && at < size) {
        if (tokens.end - tokens.at >= 8 && size - at >= 8) {
            uint64_t word = load64(tokens.at);
            unsigned count = count_plain_bytes(word);
            store64(code + at, word); /* what follows the plain bytes is overwritten */
            if (count == 8) {
                tokens.at += 8, at += 8;
                continue;
            }
            tokens.at += count, at += count;
        }
        uint8_t byte = *tokens.at++;
        if (!is_escape(byte)) {
            code[at++] = byte;
            continue;
        }
        uint32_t target;
        if (byte == ESCAPE_CALL) {
            if (size - at < TABLE_CALL_SIZE)
                return false;
            code[at++] = 0xff;
            code[at++] = 0x15;
            target = anchor + read_operand(&tokens, 2) * sizeof(struct entry) + offsetof(struct entry, target);
        } else if (byte == ESCAPE_NEAR) {
            target = anchor + (read_operand(&tokens, 3) ^ 1u << 23) - (1u << 23);
        } else if (byte == ESCAPE_JUMP) {
            target = start + read_operand(&tokens, 2);
        } else if ((byte = read8(&tokens)) <= OTHER_LABELS) {
            target = (byte == OTHER_LABELS ? (uint32_t)place->labels.address : anchor) + read_operand(&tokens, 4);
        } else {
            code[at++] = byte;
            continue;
        }
        if (size - at < 4)
            return false;
        store32(code + at, target - (start + at + 4));
        if (watcher && byte != ESCAPE_JUMP)
            watcher->note(watcher->context, place->code, at, byte == OTHER_LABELS);
        at += 4;
    }
    return !tokens.failed && tokens.at == tokens.end && at == size;
}

bool record_decode_sites(const uint8_t *tokens, size_t size, uint64_t anchor, const struct body_place *place,
                         const struct site_watcher *watcher) {
    struct reader reader = reader_over(tokens, size);
    struct body_shape shape;
    return read_shape(&reader, &shape) && (!shape.fde_size || decode_fde(&reader, &shape, (uint32_t)anchor, place)) &&
           decode_labels(&reader, &shape, place) &&
           decode_code(reader, shape.code_size, (uint32_t)anchor, place, watcher);
}

bool record_decode(const uint8_t *tokens, size_t size, uint64_t anchor, const struct body_place *place) {
    return record_decode_sites(tokens, size, anchor, place, NULL);
}

/* ---- Moving ---- */

static void add32(uint8_t *field, uint64_t amount) {
    store32(field, load32(field) + (uint32_t)amount);
}

static bool move_fde(const struct body_view *view, const struct body_place *to) {
    if (!has_sound_fde(view))
        return false;
    uint64_t distance = to->fde.address - view->place.fde.address;
    uint8_t *fde = __builtin_memcpy(to->fde.bytes, view->place.fde.bytes, view->shape.fde_size);
    add32(fde + FDE_CIE, distance);
    fde_set_start(fde, to->fde.address, to->code.address);
    if (fde[FDE_AUGMENTATION] && load32(fde + FDE_LSDA))
        add32(fde + FDE_LSDA, -distance);
    return true;
}

bool record_move(const struct body_view *view, const struct body_place *to) {
    uint64_t distance = to->code.address - view->place.code.address;
    for (size_t i = 0; i < view->shape.label_count; i++) {
        uint64_t label = load64(view->place.labels.bytes + 8 * i);
        if (label && label - view->place.code.address > view->shape.code_size)
            return false;
        store64(to->labels.bytes + 8 * i, label ? label + distance : 0);
    }
    __builtin_memcpy(to->code.bytes, view->place.code.bytes, view->shape.code_size);
    struct reader sites = reader_over(view->sites, view->sites_size);
    for (uint64_t at = 0, site = 0; reader_left(&sites); at = site + 4) {
        uint64_t step = read_varint(&sites);
        site += step >> 1;
        if (sites.failed || site < at || site + 4 > view->shape.code_size)
            return false;
        add32(to->code.bytes + site, (step & 1 ? to->labels.address - view->place.labels.address : 0) - distance);
    }
    return !view->shape.fde_size || move_fde(view, to);
}

/* ---- Mapped records: a checksum, the shape, the offsets of the parts that exist, and the sites ---- */

size_t record_mapped_bound(const struct body_view *view) {
    return 16 + 5 * VARINT_MAX_SIZE + view->sites_size;
}

static uint8_t *put_part(uint8_t *to, const struct body_part *part, uint64_t anchor, bool exists) {
    return exists ? put_operand(to, (uint32_t)(part->address - anchor), 4) : to;
}

static struct body_part read_part(struct reader *reader, uint64_t anchor, bool exists) {
    return (struct body_part){NULL, exists ? anchor + (uint64_t)(int32_t)read_operand(reader, 4) : 0};
}

size_t record_write_mapped(const struct body_view *view, uint64_t anchor, uint32_t method_index, uint8_t *out) {
    uint8_t *to = put_shape(out + RECORD_CHECKSUM_SIZE, &view->shape);
    to = put_part(to, &view->place.code, anchor, true);
    to = put_part(to, &view->place.labels, anchor, view->shape.label_count);
    to = put_part(to, &view->place.fde, anchor, view->shape.fde_size);
    to = put_varint(to, view->sites_size);
    for (size_t i = 0; i < view->sites_size; i++)
        *to++ = view->sites[i];
    size_t size = (size_t)(to - out);
    store32(out, record_checksum(method_index, out + RECORD_CHECKSUM_SIZE, size - RECORD_CHECKSUM_SIZE));
    return size;
}

bool record_read_mapped(const uint8_t *record, size_t size, uint64_t anchor, uint32_t method_index,
                        struct body_view *out) {
    if (size < RECORD_CHECKSUM_SIZE)
        return false;
    const uint8_t *checked = record + RECORD_CHECKSUM_SIZE;
    struct reader reader = reader_over(checked, size - RECORD_CHECKSUM_SIZE);
    if (!read_shape(&reader, &out->shape))
        return false;
    out->place.code = read_part(&reader, anchor, true);
    out->place.labels = read_part(&reader, anchor, out->shape.label_count);
    out->place.fde = read_part(&reader, anchor, out->shape.fde_size);
    out->sites_size = read_varint(&reader);
    out->sites = read_bytes(&reader, out->sites_size);
    return !reader.failed && load32(record) == record_checksum(method_index, checked, (size_t)(reader.at - checked));
}

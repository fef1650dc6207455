#include "debug/frames.h"

#include "format/eh_frame.h"

enum { HEAD_LIMIT = 68, RECORD_LIMIT = 1 << 24 };

/* What the copy keeps. */
struct records {
    struct span factors; /* the CIE's alignment factors and return address column */
    struct span cie_program, fde_program;
    uint32_t range;
};

/* A copy of the start of a record, which is long enough for the fields before its instructions. */
struct head {
    uint8_t bytes[HEAD_LIMIT];
    struct span record;
};

static struct reader read_head(const struct inferior *inferior, uintptr_t record, struct head *head) {
    size_t size = EH_LENGTH_SIZE + smaller(PEEK(inferior, (const uint32_t *)record), RECORD_LIMIT);
    head->record = (struct span){record, record + size};
    inferior_read(inferior, record, head->bytes, smaller(size, HEAD_LIMIT));
    return reader_over(head->bytes, smaller(size, HEAD_LIMIT));
}

static uintptr_t address_in(const struct head *head, const uint8_t *byte) {
    return head->record.start + (uintptr_t)(byte - head->bytes);
}

static bool read_records(const struct inferior *inferior, uintptr_t address, struct records *out) {
    struct head fde, cie;
    struct reader fields = read_head(inferior, address, &fde), factors;
    if (reader_left(&fields) < FDE_MIN_SIZE)
        return false;
    struct reader reader = read_head(inferior, fde_cie(fde.bytes, address), &cie);
    if (!cie_skip_header(&reader, &factors))
        return false;
    /* The CIE's header ends in the encoding of its FDEs' pointers, which are wide in the large code model. */
    bool is_wide = reader.at[-1] == EH_PC_RELATIVE_64;
    read_bytes(&fields, is_wide ? 2 * sizeof(uint32_t) : 0);
    fde_skip_header(&fields);
    if (fields.failed)
        return false;
    out->range = load32(fde.bytes + (is_wide ? WIDE_FDE_RANGE : FDE_RANGE));
    out->fde_program = (struct span){address_in(&fde, fields.at), fde.record.end};
    out->factors = (struct span){address_in(&cie, factors.at), address_in(&cie, factors.end)};
    out->cie_program = (struct span){address_in(&cie, reader.at), cie.record.end};
    return !eh_is_fde(cie.bytes) && cie.bytes[CIE_VERSION] == 1;
}

static size_t length_of(struct span span) {
    return span.end - span.start;
}

/* One byte of augmentation data, with its length, follows the factors. */
static size_t cie_size(const struct records *records) {
    return align_up(CIE_FACTORS + length_of(records->factors) + 2 + length_of(records->cie_program),
                    EH_RECORD_ALIGNMENT);
}

static size_t fde_size(const struct records *records) {
    return align_up(WIDE_FDE_PROGRAM + length_of(records->fde_program), EH_RECORD_ALIGNMENT);
}

size_t frames_size(const struct inferior *inferior, const struct function *function) {
    struct records records;
    return function->fde && read_records(inferior, function->fde, &records) ? cie_size(&records) + fde_size(&records)
                                                                            : 0;
}

static uint8_t *put_span(const struct inferior *inferior, uint8_t *to, struct span span) {
    inferior_read(inferior, span.start, to, length_of(span));
    return to + length_of(span);
}

size_t frames_copy(const struct inferior *inferior, const struct function *function, uint8_t *to, uint64_t address) {
    struct records records;
    if (!function->fde || !read_records(inferior, function->fde, &records))
        return 0;
    size_t offset = cie_size(&records);
    __builtin_memset(to, 0, offset + fde_size(&records)); /* DW_CFA_nop */

    eh_set_record_size(to, offset);
    __builtin_memcpy(to + CIE_VERSION, "\1zR", 4);
    uint8_t *next = put_span(inferior, to + CIE_FACTORS, records.factors);
    *next++ = 1;
    *next++ = EH_PC_RELATIVE_64;
    put_span(inferior, next, records.cie_program);

    uint8_t *fde = to + offset;
    eh_set_record_size(fde, fde_size(&records));
    fde_set_cie(fde, offset, 0);
    store64(fde + FDE_START, function->code.start - (address + offset + FDE_START));
    store64(fde + WIDE_FDE_RANGE, records.range);
    put_span(inferior, fde + WIDE_FDE_PROGRAM, records.fde_program);
    return offset;
}

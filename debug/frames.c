#include "debug/frames.h"

enum { HEAD_LIMIT = 64, RECORD_LIMIT = 1 << 24, PC_RELATIVE_64 = 0x1c };

/* What the copy keeps. */
struct records {
    struct span factors; /* the CIE's alignment factors and return address column */
    struct span cie_program, fde_program;
    uint32_t range;
};

/* The fields that come before a record's instructions. */
struct head {
    uint8_t bytes[HEAD_LIMIT];
    struct span record;
    struct reader reader; /* starts after the length */
};

static void read_head(const struct subject *subject, uintptr_t record, struct head *head) {
    size_t size = smaller(PEEK(subject, (const uint32_t *)record), RECORD_LIMIT);
    head->record = (struct span){record + 4, record + 4 + size};
    subject_read(subject, head->record.start, head->bytes, smaller(size, HEAD_LIMIT));
    head->reader = reader_over(head->bytes, smaller(size, HEAD_LIMIT));
}

static uintptr_t position(const struct head *head) {
    return head->record.start + (uintptr_t)(head->reader.at - head->bytes);
}

/* Skips the augmentation data. */
static struct span read_program(struct head *head) {
    read_bytes(&head->reader, read_varint(&head->reader));
    return (struct span){position(head), head->record.end};
}

static bool read_records(const struct subject *subject, uintptr_t address, struct records *out) {
    struct head fde, cie;
    read_head(subject, address, &fde);
    uint32_t distance = read32(&fde.reader);
    read32(&fde.reader);
    out->range = read32(&fde.reader);
    out->fde_program = read_program(&fde);
    if (fde.reader.failed)
        return false;

    read_head(subject, fde.record.start - distance, &cie);
    bool is_usual = read32(&cie.reader) == 0 && read8(&cie.reader) == 1 && *read_string(&cie.reader) == 'z';
    out->factors.start = position(&cie);
    for (int i = 0; i < 3; i++)
        read_varint(&cie.reader);
    out->factors.end = position(&cie);
    out->cie_program = read_program(&cie);
    return is_usual && !cie.reader.failed;
}

static size_t length_of(struct span span) {
    return span.end - span.start;
}

/* The length, the id, the version and "zR"; the factors; one byte of augmentation data with its length. */
static size_t cie_size(const struct records *records) {
    return align_up(12 + length_of(records->factors) + 2 + length_of(records->cie_program), 4);
}

/* The length, the CIE pointer, the start, the range, and no augmentation data. */
static size_t fde_size(const struct records *records) {
    return align_up(25 + length_of(records->fde_program), 4);
}

size_t frames_size(const struct subject *subject, const struct function *function) {
    struct records records;
    return function->fde && read_records(subject, function->fde, &records) ? cie_size(&records) + fde_size(&records)
                                                                           : 0;
}

static uint8_t *put_span(const struct subject *subject, uint8_t *to, struct span span) {
    subject_read(subject, span.start, to, length_of(span));
    return to + length_of(span);
}

size_t frames_copy(const struct subject *subject, const struct function *function, uint8_t *to, uint64_t address) {
    struct records records;
    if (!function->fde || !read_records(subject, function->fde, &records))
        return 0;
    size_t offset = cie_size(&records);
    __builtin_memset(to, 0, offset + fde_size(&records)); /* DW_CFA_nop */

    store32(to, (uint32_t)offset - 4);
    __builtin_memcpy(to + 8, "\1zR", 4);
    uint8_t *next = put_span(subject, to + 12, records.factors);
    *next++ = 1;
    *next++ = PC_RELATIVE_64;
    put_span(subject, next, records.cie_program);

    uint8_t *fde = to + offset;
    store32(fde, (uint32_t)fde_size(&records) - 4);
    store32(fde + 4, (uint32_t)offset + 4);
    store64(fde + 8, function->code.start - (address + offset + 8));
    store64(fde + 16, records.range);
    put_span(subject, fde + 25, records.fde_program);
    return offset;
}

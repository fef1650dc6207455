#include "aotc/link/unwind.h"

#include "base/error.h"
#include "format/eh_frame.h"

#include <string.h>

int unwind_read(const struct image *image, struct unwind_table *out) {
    *out = (struct unwind_table){0};
    const Elf64_Phdr *segment = image_segment(image, PT_GNU_EH_FRAME);
    uint64_t address = segment ? segment->p_vaddr : 0;
    const uint8_t *bytes = segment ? image_at(image, address, UNWIND_HEADER_SIZE) : NULL;
    struct eh_hdr header = {0};
    if (bytes)
        memcpy(&header, bytes, sizeof header);
    if (header.encodings != EH_HDR_ENCODINGS)
        return fail(THAW_EUNSUPPORTED, "%s: has no sorted unwind table; link it with --eh-frame-hdr", image->file);
    size_t count = header.count;
    const uint8_t *slots = image_at(image, address + UNWIND_HEADER_SIZE, count * UNWIND_SLOT_SIZE);
    if (!slots)
        return image_damaged(image, "its unwind table lies outside it");
    struct unwind_row *rows = buffer_extend(&out->rows, count * sizeof *rows);
    if (!rows)
        return fail_out_of_memory();
    for (size_t i = 0; i < count; i++) {
        struct eh_hdr_slot slot;
        memcpy(&slot, slots + i * sizeof slot, sizeof slot);
        rows[i] = (struct unwind_row){address + (uint64_t)slot.start, address + (uint64_t)slot.fde};
    }
    out->frames = address + offsetof(struct eh_hdr, frames) + (uint64_t)header.frames;
    return 0;
}

const struct unwind_row *unwind_row_from(const struct unwind_table *table, uint64_t address) {
    const struct unwind_row *rows = BUFFER_ITEMS(&table->rows, struct unwind_row);
    size_t count = BUFFER_COUNT(&table->rows, struct unwind_row), low = 0, high = count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (rows[middle].start < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low < count ? &rows[low] : NULL;
}

size_t unwind_size(const struct unwind_table *table) {
    return UNWIND_HEADER_SIZE + BUFFER_COUNT(&table->rows, struct unwind_row) * UNWIND_SLOT_SIZE;
}

void unwind_write(const struct unwind_table *table, uint8_t *bytes, uint64_t address) {
    const struct unwind_row *rows = BUFFER_ITEMS(&table->rows, struct unwind_row);
    size_t count = BUFFER_COUNT(&table->rows, struct unwind_row);
    struct eh_hdr header = eh_hdr_at(address, table->frames, count);
    bytes = mempcpy(bytes, &header, sizeof header);
    for (size_t i = 0; i < count; i++) {
        struct eh_hdr_slot slot = {(int32_t)(rows[i].start - address), (int32_t)(rows[i].fde - address)};
        bytes = mempcpy(bytes, &slot, sizeof slot);
    }
}

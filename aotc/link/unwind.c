#include "aotc/link/unwind.h"

#include "base/error.h"
#include "format/linked.h"

/* Version 1; .eh_frame as pcrel|sdata4; the count as udata4; the rows as datarel|sdata4. */
enum { USUAL_ENCODINGS = 0x3b031b01, FRAMES_FIELD = 4, COUNT_FIELD = 8 };

static uint64_t follow(uint64_t base, const uint8_t *field) {
    return base + (uint64_t)(int32_t)load32(field);
}

int unwind_read(const struct image *image, struct unwind_table *out) {
    *out = (struct unwind_table){0};
    const Elf64_Phdr *segment = image_segment(image, PT_GNU_EH_FRAME);
    uint64_t address = segment ? segment->p_vaddr : 0;
    const uint8_t *header = segment ? image_at(image, address, UNWIND_HEADER_SIZE) : NULL;
    if (!header || load32(header) != USUAL_ENCODINGS)
        return fail(THAW_EUNSUPPORTED, "%s: has no sorted unwind table; link it with --eh-frame-hdr", image->file);
    size_t count = load32(header + COUNT_FIELD);
    const uint8_t *slots = image_at(image, address + UNWIND_HEADER_SIZE, count * UNWIND_SLOT_SIZE);
    if (!slots)
        return image_damaged(image, "its unwind table lies outside it");
    struct unwind_row *rows = buffer_extend(&out->rows, count * sizeof *rows);
    if (!rows)
        return fail_out_of_memory();
    for (size_t i = 0; i < count; i++, slots += UNWIND_SLOT_SIZE)
        rows[i] = (struct unwind_row){follow(address, slots), follow(address, slots + 4)};
    out->frames = follow(address + FRAMES_FIELD, header + FRAMES_FIELD);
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
    store32(bytes, USUAL_ENCODINGS);
    store32(bytes + FRAMES_FIELD, (uint32_t)(table->frames - (address + FRAMES_FIELD)));
    store32(bytes + COUNT_FIELD, (uint32_t)count);
    uint8_t *slot = bytes + UNWIND_HEADER_SIZE;
    for (size_t i = 0; i < count; i++, slot += UNWIND_SLOT_SIZE) {
        store32(slot, (uint32_t)(rows[i].start - address));
        store32(slot + 4, (uint32_t)(rows[i].fde - address));
    }
}

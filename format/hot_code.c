#include "format/hot_code.h"

#include "format/image.h"

/* A page fault on a file maps all the cached pages of an aligned window this large. */
enum { FAULT_WINDOW = 64 << 10, BODY_ALIGNMENT = 16 };

void hot_code_add(struct hot_code *code, const struct method_fact *method, bool is_hot) {
    *(is_hot ? &code->hot_size : &code->cold_size) += align_up(method->code_size, BODY_ALIGNMENT);
    struct buffer *windows = &code->windows;
    uint64_t address = (uint32_t)method->code, end = (address + method->code_size + FAULT_WINDOW - 1) / FAULT_WINDOW;
    if (!is_hot || (end > windows->size && !buffer_extend(windows, end - windows->size)))
        return;
    for (uint64_t i = address / FAULT_WINDOW; i < end; i++) {
        code->window_count += !windows->bytes[i];
        windows->bytes[i] = 1;
    }
}

uint64_t resident_as_linked(const struct hot_code *code) {
    uint64_t touched = FAULT_WINDOW * code->window_count;
    uint64_t all = align_up(code->hot_size + code->cold_size, IMAGE_PAGE_SIZE);
    return touched < all ? touched : all;
}

uint64_t resident_when_packed(const struct hot_code *code) {
    return align_up(code->hot_size, IMAGE_PAGE_SIZE);
}

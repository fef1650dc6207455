/* Body records: any bytes as tokens and as a mapped record, and any bytes as code that must survive a round trip. */
#include "format/body/record.h"
#include "tests/fuzz/fuzz.h"

#define ANCHOR UINT64_C(0x7f0000400000)
enum { LARGEST_PART = 1 << 16 };

static struct body_place make_place(const struct body_shape *shape) {
    return (struct body_place){{allocate(shape->code_size), ANCHOR + 0x1000},
                               {allocate(8 * shape->label_count), ANCHOR + 0x100000},
                               {allocate(shape->fde_size), ANCHOR + 0x200000}};
}

static void free_place(const struct body_place *place) {
    free(place->code.bytes);
    free(place->labels.bytes);
    free(place->fde.bytes);
}

static void round_trip(const struct body_view *view) {
    size_t bound = record_token_bound(&view->shape);
    uint8_t *tokens = allocate(bound);
    size_t size = record_encode(view, ANCHOR, tokens);
    if (size) {
        struct body_place copy = make_place(&view->shape);
        assert(record_decode(tokens, size, ANCHOR, &copy));
        assert(!memcmp(copy.code.bytes, view->place.code.bytes, view->shape.code_size));
        assert(!memcmp(copy.labels.bytes, view->place.labels.bytes, 8 * view->shape.label_count));
        free_place(&copy);
    }
    free(tokens);
}

static void as_tokens(const uint8_t *bytes, size_t size) {
    struct body_view view = {0};
    if (!record_shape(bytes, size, &view.shape) ||
        (view.shape.code_size | view.shape.label_count | view.shape.fde_size) >= LARGEST_PART)
        return;
    view.place = make_place(&view.shape);
    if (record_decode(bytes, size, ANCHOR, &view.place))
        round_trip(&view);
    free_place(&view.place);
}

/* The size of the sites, the sites, and then the code. */
static void as_code(const uint8_t *bytes, size_t size) {
    struct reader input = reader_over(bytes, size);
    struct body_view view = {.sites_size = read8(&input) % 32};
    if (!(view.sites = read_bytes(&input, view.sites_size)))
        return;
    view.shape.code_size = (uint32_t)reader_left(&input);
    view.place = make_place(&view.shape);
    memcpy(view.place.code.bytes, input.at, view.shape.code_size);
    round_trip(&view);
    free_place(&view.place);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    as_tokens(bytes, size);
    as_code(bytes, size);
    struct body_view view;
    if (record_read_mapped(bytes, size, ANCHOR, 0, &view))
        assert(view.sites + view.sites_size <= bytes + size);
    return 0;
}

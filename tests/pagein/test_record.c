/* The store's records against a model that lays the same body out at any address. */
#include "format/body/record.h"
#include "tests/pagein/check.h"

#include <string.h>

enum { CODE = 3000, LABELS = 8, FDE = 48, SITES = 200, INDEX = 77 };
#define ANCHOR UINT64_C(0x7f0012340000)

struct model {
    struct body_shape shape;
    uint8_t code[CODE];
    struct {
        uint32_t offset;
        int32_t target;
        bool to_labels;
    } sites[SITES];
    size_t site_count;
    int32_t labels[LABELS]; /* negative for null */
    bool has_lsda;
};

struct image {
    uint8_t code[CODE], labels[8 * LABELS], fde[FDE];
};

static int32_t random_target(void) {
    uint32_t kind = random_below(3);
    return kind == 0   ? (int32_t)(16 * random_below(70000) + 8)
           : kind == 1 ? (int32_t)random_below(1 << 25) - (1 << 24)
                       : (int32_t)random_below(1 << 30) - (1 << 29);
}

static struct model random_model(void) {
    /* Escapes and branches are far commoner here than in real code. */
    static const uint8_t awkward[] = {0xa2, 0xa6, 0x9b, 0xa7, 0xe9, 0x0f, 0x84, 0, 0, 0, 0, 1, 0xff, 0x15};
    struct model model = {.shape = {1 + random_below(CODE), random_below(2) * random_below(LABELS + 1),
                                    random_below(4) ? 24 + 4 * random_below(7) : 0, (uint8_t)random_below(7)},
                          .has_lsda = random_below(2)};
    for (size_t i = 0; i < model.shape.code_size; i++)
        model.code[i] = random_below(4) ? awkward[random_below(sizeof awkward)] : (uint8_t)random_below(256);
    for (uint32_t at = random_below(9); at + 4 <= model.shape.code_size && model.site_count < SITES;) {
        if (at >= 2 && random_below(2))
            memcpy(model.code + at - 2, (uint8_t[]){0xff, 0x15}, 2);
        model.sites[model.site_count].offset = at;
        model.sites[model.site_count].to_labels = model.shape.label_count && !random_below(8);
        model.sites[model.site_count++].target = random_target();
        at += 4 + random_below(40);
    }
    for (size_t i = 0; i < LABELS; i++)
        model.labels[i] = random_below(5) ? (int32_t)random_below(model.shape.code_size + 1) : -1;
    return model;
}

static struct body_place random_place(struct image *image) {
    memset(image, 0, sizeof *image);
    return (struct body_place){{image->code, ANCHOR + random_below(1 << 28)},
                               {image->labels, ANCHOR - random_below(1 << 28)},
                               {image->fde, ANCHOR + random_below(1 << 28)}};
}

static void lay_out(const struct model *model, const struct body_place *place) {
    uint64_t code = place->code.address, fde = place->fde.address;
    memcpy(place->code.bytes, model->code, model->shape.code_size);
    for (size_t i = 0; i < model->site_count; i++) {
        uint64_t target = (model->sites[i].to_labels ? place->labels.address : ANCHOR) + model->sites[i].target;
        store32(place->code.bytes + model->sites[i].offset, (uint32_t)(target - code - model->sites[i].offset - 4));
    }
    for (size_t i = 0; i < model->shape.label_count; i++)
        store64(place->labels.bytes + 8 * i, model->labels[i] < 0 ? 0 : code + model->labels[i]);
    if (!model->shape.fde_size)
        return;
    memset(place->fde.bytes, 0x41, model->shape.fde_size);
    store32(place->fde.bytes, model->shape.fde_size - 4);
    store32(place->fde.bytes + 4, (uint32_t)(fde + 4 - (ANCHOR - 5000)));
    store32(place->fde.bytes + 8, (uint32_t)(code - (fde + 8)));
    store32(place->fde.bytes + 12, model->shape.code_size / 2);
    place->fde.bytes[16] = model->has_lsda ? 4 : 0;
    if (model->has_lsda)
        store32(place->fde.bytes + 17, (uint32_t)(ANCHOR - 7000 - (fde + 17)));
}

static struct image original;
static uint8_t sites[SITES * 3], tokens[2 * CODE + 300], expanded[sizeof tokens], record[2 * sizeof tokens];
static _Alignas(16) uint8_t workspace[COMPRESS_WORKSPACE_SIZE];

static struct body_view view_of(const struct model *model) {
    uint8_t *end = sites;
    for (size_t i = 0; i < model->site_count; i++)
        end = put_site(end, i ? model->sites[i - 1].offset : 0, model->sites[i].offset, model->sites[i].to_labels);
    struct body_view view = {model->shape, random_place(&original), sites, (size_t)(end - sites)};
    lay_out(model, &view.place);
    return view;
}

static void test_a_body_comes_back_relocated(void **state) {
    (void)state;
    static struct image moved, expected;
    for (int round = 0; round < 1500; round++) {
        struct model model = random_model();
        struct body_view view = view_of(&model);
        size_t size = record_encode(&view, ANCHOR, tokens);
        assert_in_range(size, 1, record_token_bound(&model.shape));

        struct dictionary dictionary = {model.code, random_below(2) * random_below(CODE)};
        static _Alignas(16) uint8_t room[COMPRESSOR_SIZE];
        struct compressor *compressor = (struct compressor *)room;
        assert_true(compressor_prime(compressor, dictionary));
        size_t packed = round % 2 ? record_compress_best(tokens, size, INDEX, compressor, record)
                                  : record_compress(tokens, size, INDEX, dictionary, workspace, record);
        assert_in_range(packed, 1, record_packed_bound(size));
        assert_int_equal(record_expand(record, packed, INDEX, dictionary, expanded, size), size);

        struct body_place place = random_place(&moved), twin = place;
        assert_true(record_decode(expanded, size, ANCHOR, &place));
        memset(&expected, 0, sizeof expected);
        twin.code.bytes = expected.code;
        twin.labels.bytes = expected.labels;
        twin.fde.bytes = expected.fde;
        lay_out(&model, &twin);
        assert_memory_equal(&moved, &expected, sizeof moved);
        memset(&moved, 0, sizeof moved);
        assert_true(record_move(&view, &place));
        assert_memory_equal(&moved, &expected, sizeof moved);
        assert_false(record_decode(expanded, size - 1, ANCHOR, &place));
    }
}

static void test_damage_never_gives_other_tokens(void **state) {
    (void)state;
    for (int round = 0; round < 1500; round++) {
        struct model model = random_model();
        struct body_view view = view_of(&model);
        struct dictionary none = {0};
        size_t size = record_encode(&view, ANCHOR, tokens);
        size_t packed = record_compress(tokens, size, INDEX, none, workspace, record);
        assert_int_equal(record_expand(record, packed, INDEX + 1, none, expanded, sizeof expanded), 0);
        record[random_below(packed)] ^= 1 << random_below(8);
        if (record_expand(record, packed, INDEX, none, expanded, sizeof expanded))
            assert_memory_equal(expanded, tokens, size); /* the bit was padding */
    }
}

static void test_mapped_records(void **state) {
    (void)state;
    for (int round = 0; round < 500; round++) {
        struct model model = random_model();
        struct body_view view = view_of(&model), read;
        size_t size = record_write_mapped(&view, ANCHOR, INDEX, record);
        assert_true(size <= record_mapped_bound(&view));
        assert_true(record_read_mapped(record, size, ANCHOR, INDEX, &read));
        assert_int_equal(read.shape.code_size, view.shape.code_size);
        assert_int_equal(read.place.code.address, view.place.code.address);
        assert_int_equal(read.place.labels.address, view.shape.label_count ? view.place.labels.address : 0);
        assert_int_equal(read.place.fde.address, view.shape.fde_size ? view.place.fde.address : 0);
        assert_int_equal(read.sites_size, view.sites_size);
        assert_memory_equal(read.sites, view.sites, view.sites_size);
        record[random_below(size)] ^= 1 << random_below(8);
        assert_false(record_read_mapped(record, size, ANCHOR, INDEX, &read));
    }
}

static void test_inconsistent_views_are_refused(void **state) {
    (void)state;
    struct model model = {.shape = {.code_size = 20, .label_count = 1}, .sites = {{.offset = 4}, {.offset = 6}}};
    struct body_view view = view_of(&model);
    assert_true(record_encode(&view, ANCHOR, tokens));
    store64(view.place.labels.bytes, view.place.code.address + 21);
    assert_int_equal(record_encode(&view, ANCHOR, tokens), 0);
    model.site_count = 2; /* they overlap */
    view = view_of(&model);
    assert_int_equal(record_encode(&view, ANCHOR, tokens), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_body_comes_back_relocated), cmocka_unit_test(test_damage_never_gives_other_tokens),
        cmocka_unit_test(test_mapped_records), cmocka_unit_test(test_inconsistent_views_are_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

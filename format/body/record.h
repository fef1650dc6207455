/*
 * Encodes a body in a form that is independent of its address. Freestanding: page-in runs all of this.
 *
 *     body_view ──record_encode──▶ tokens ──record_compress──▶ packed record
 *     bytes at any address ◀──record_decode── tokens ◀──record_expand──┘
 *
 * Tokens are the body's bytes with each displacement replaced by an escape and its target's offset from the module's
 * table, the anchor. Equal targets then give equal bytes, which compress well, and no list of sites is needed.
 */
#ifndef THAW_FORMAT_BODY_RECORD_H
#define THAW_FORMAT_BODY_RECORD_H

#include "base/bytes.h"
#include "format/limits.h"

enum { DICTIONARY_SIZE_LIMIT = 32 << 10 };

struct body_shape {
    uint32_t code_size;   /* with switch tables */
    uint32_t label_count; /* 8-byte words of computed-goto tables */
    uint32_t fde_size;    /* the whole unwind record, its length field included; 0 if there is none */
    uint8_t align_log2;
};

/* A body's three parts: where their bytes can be read or written, and the addresses that those bytes are meant for. */
struct body_part {
    uint8_t *bytes;
    uint64_t address;
};

struct body_place {
    struct body_part code, labels, fde;
};

/* A fully relocated body. Its CIE and LSDA stay where they are, and must be in reach of wherever it goes. */
struct body_view {
    struct body_shape shape;
    struct body_place place;
    const uint8_t *sites; /* from put_site(), in order */
    size_t sites_size;
};

/* Appends the offset of a 32-bit displacement that leaves the code. `previous` is the last site's offset, or 0. */
static inline uint8_t *put_site(uint8_t *to, uint32_t previous, uint32_t offset, bool to_labels) {
    return put_varint(to, (uint64_t)(offset - previous) << 1 | to_labels);
}

/* The most bytes that the body's tokens can take. */
size_t record_token_bound(const struct body_shape *shape);

/* Returns the number of token bytes, or 0 if the view is inconsistent: sites that overlap or lie outside the code,
 * a label outside the code, or an FDE that is not 32-bit and PC-relative. */
size_t record_encode(const struct body_view *view, uint64_t anchor, uint8_t *tokens);

bool record_shape(const uint8_t *tokens, size_t size, struct body_shape *out);

/* Writes the body, as record_shape() sized it. False if the tokens are malformed. */
bool record_decode(const uint8_t *tokens, size_t size, uint64_t anchor, const struct body_place *place);

/* Is told of each site once it is written: its offset in the code, and whether it leads to the labels. */
typedef void site_noter(void *context, struct body_part code, uint32_t site, bool to_labels);
struct site_watcher {
    site_noter *note;
    void *context;
};

/* The same as record_decode(). `watcher` may be NULL. */
bool record_decode_sites(const uint8_t *tokens, size_t size, uint64_t anchor, const struct body_place *place,
                         const struct site_watcher *watcher);

/* Whether a record can describe such a body. */
bool record_is_sound(const struct body_shape *shape);

/* Encodes and decodes in one quick step. The view's shape must be sound. False if it is inconsistent. */
bool record_move(const struct body_view *view, const struct body_place *to);

/* Every record begins with one. It covers the index too, so that a damaged entry cannot run another method's body. */
enum { RECORD_CHECKSUM_SIZE = 4 };
uint32_t record_checksum(uint32_t method_index, const uint8_t *bytes, size_t size);

/* A mapped record describes a body that lies relocated in a linked module: a view, as offsets from the anchor. */
size_t record_mapped_bound(const struct body_view *view);
size_t record_write_mapped(const struct body_view *view, uint64_t anchor, uint32_t method_index, uint8_t *out);

/* Reads at most `size` bytes. Leaves the parts' `bytes` NULL. False if the record is damaged. */
bool record_read_mapped(const uint8_t *record, size_t size, uint64_t anchor, uint32_t method_index,
                        struct body_view *out);

/* A packed record is the checksum of its tokens, then the tokens as a raw deflate stream. */
struct dictionary {
    const uint8_t *bytes;
    size_t size;
};

/* zlib takes its memory from `workspace`, which is 16-byte aligned, so compressing allocates nothing. */
enum { COMPRESS_WORKSPACE_SIZE = 400 << 10 };

static inline size_t record_packed_bound(size_t token_size) {
    return RECORD_CHECKSUM_SIZE + token_size + token_size / 8 + token_size / 64 + 16;
}

/* Returns the size of the record, or 0 if zlib wants more than the workspace. */
size_t record_compress(const uint8_t *tokens, size_t size, uint32_t method_index, struct dictionary dictionary,
                       void *workspace, uint8_t *out);

/* The same for many bodies and one dictionary, trying harder. A compressor is COMPRESSOR_SIZE bytes from malloc(). */
struct compressor;
enum { COMPRESSOR_SIZE = 2 * COMPRESS_WORKSPACE_SIZE + 256 };
bool compressor_prime(struct compressor *compressor, struct dictionary dictionary);
size_t record_compress_best(const uint8_t *tokens, size_t size, uint32_t method_index, struct compressor *compressor,
                            uint8_t *out);

/* Reads at most `size` bytes. Returns the number of token bytes, or 0 if the record or the dictionary is damaged. */
size_t record_expand(const uint8_t *record, size_t size, uint32_t method_index, struct dictionary dictionary,
                     uint8_t *tokens, size_t capacity);

#endif

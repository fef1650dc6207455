/*
 * The layout of .eh_frame and .eh_frame_hdr (Linux Standard Base, "Exception Frames"), in the encodings that x86-64
 * compilers and linkers use. .eh_frame is a run of records: an FDE holds the unwind rules of one function, and points
 * to a CIE, which holds what many FDEs share. .eh_frame_hdr is a sorted table that leads from a PC to its FDE.
 *
 * An `address` is where the bytes lie at run time, which need not be where they are now. Freestanding: page-in uses it.
 */
#ifndef THAW_FORMAT_EH_FRAME_H
#define THAW_FORMAT_EH_FRAME_H

#include "base/bytes.h"

/* ---- .eh_frame ---- */

/* A record starts with its length, which does not count itself. */
enum { EH_LENGTH_SIZE = 4, EH_RECORD_ALIGNMENT = 4 };

/* The offsets of the fields of an FDE with 32-bit PC-relative pointers. In a CIE, the field at FDE_CIE is zero. */
enum { FDE_CIE = 4, FDE_START = 8, FDE_RANGE = 12, FDE_AUGMENTATION = 16, FDE_LSDA = 17, FDE_MIN_SIZE = 17 };

/* The same for a "zR" CIE, and for its FDEs if it gives their pointers as EH_PC_RELATIVE_64. */
enum { CIE_VERSION = 8, CIE_FACTORS = 12, WIDE_FDE_RANGE = 16, WIDE_FDE_PROGRAM = 25, EH_PC_RELATIVE_64 = 0x1c };

static inline uint32_t eh_record_size(const uint8_t *record) {
    return load32(record) + EH_LENGTH_SIZE;
}

static inline void eh_set_record_size(uint8_t *record, size_t size) {
    store32(record, (uint32_t)size - EH_LENGTH_SIZE);
}

static inline bool eh_is_fde(const uint8_t *record) {
    return load32(record + FDE_CIE);
}

static inline uint64_t fde_cie(const uint8_t *fde, uint64_t address) {
    return address + FDE_CIE - (uint64_t)(int32_t)load32(fde + FDE_CIE);
}

static inline void fde_set_cie(uint8_t *fde, uint64_t address, uint64_t cie) {
    store32(fde + FDE_CIE, (uint32_t)(address + FDE_CIE - cie));
}

static inline uint64_t fde_start(const uint8_t *fde, uint64_t address) {
    return address + FDE_START + (uint64_t)(int32_t)load32(fde + FDE_START);
}

static inline void fde_set_start(uint8_t *fde, uint64_t address, uint64_t code) {
    store32(fde + FDE_START, (uint32_t)(code - (address + FDE_START)));
}

/* Advances a reader from the start of an FDE to its call frame instructions. */
static inline void fde_skip_header(struct reader *fde) {
    read_bytes(fde, FDE_AUGMENTATION);
    read_bytes(fde, read_varint(fde));
}

/* The same for a CIE. `factors` gets its alignment factors and return address column. False unless it is a "z" CIE. */
static inline bool cie_skip_header(struct reader *cie, struct reader *factors) {
    read_bytes(cie, CIE_VERSION + 1);
    bool has_augmentation_size = *read_string(cie) == 'z';
    *factors = *cie;
    for (int i = 0; i < 3; i++)
        read_varint(cie);
    factors->end = cie->at;
    read_bytes(cie, read_varint(cie));
    return has_augmentation_size && !cie->failed;
}

/* A CIE for code that has pushed nothing. Its FDEs need no instructions, and are LEAF_FDE_SIZE bytes long. */
#define LEAF_CIE {20, 0, 0, 0, 0, 0, 0, 0, 1, 'z', 'R', 0, 1, 0x78, 16, 1, 0x1b, 0x0c, 7, 8, 0x90, 1}
enum { LEAF_CIE_SIZE = 24, LEAF_FDE_SIZE = 20 };

/* ---- .eh_frame_hdr ---- */

/* Version 1; `frames` as pcrel|sdata4; `count` as udata4; the slots as datarel|sdata4. */
enum { EH_HDR_ENCODINGS = 0x3b031b01 };

/* The slots follow it, sorted by `start`. */
struct eh_hdr {
    uint32_t encodings;
    int32_t frames; /* the distance from this field to .eh_frame */
    uint32_t count;
};

/* Both fields are distances from the header. */
struct eh_hdr_slot {
    int32_t start, fde;
};

enum { UNWIND_HEADER_SIZE = sizeof(struct eh_hdr), UNWIND_SLOT_SIZE = sizeof(struct eh_hdr_slot) };

static inline struct eh_hdr eh_hdr_at(uint64_t address, uint64_t frames, size_t count) {
    return (struct eh_hdr){EH_HDR_ENCODINGS, (int32_t)(frames - (address + offsetof(struct eh_hdr, frames))),
                           (uint32_t)count};
}

#endif

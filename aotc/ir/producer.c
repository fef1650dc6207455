/*
 * Reads which LLVM wrote a bitcode file. LLVM's reader adds that to some of its errors, but not to those about
 * metadata, which is what changes most between versions. https://llvm.org/docs/BitCodeFormat.html has the encoding.
 */
#include "aotc/compilation.h"
#include "base/strings.h"

#include <stdlib.h>

/* The identification block comes first. It defines one abbreviation, and then names the producer. */
enum { WRAPPER_OFFSET_AT = 8, NAME_AT_BIT = 96 + 27, CODE_BITS = 5, UNABBREVIATED = 3, CHUNK_BITS = 6 };

struct bits {
    const uint8_t *bytes;
    size_t size;
    uint64_t at;
};

/* Zeros follow the end. */
static unsigned read_bits(struct bits *bits, unsigned count) {
    unsigned value = 0;
    for (unsigned i = 0; i < count; i++, bits->at++)
        if (bits->at / 8 < bits->size)
            value |= (bits->bytes[bits->at / 8] >> bits->at % 8 & 1u) << i;
    return value;
}

/* The top bit of a chunk says that another follows. Two are enough for a character or a name's length. */
static unsigned read_chunks(struct bits *bits) {
    unsigned more = 1u << (CHUNK_BITS - 1), low = read_bits(bits, CHUNK_BITS);
    return low & more ? low - more + read_bits(bits, CHUNK_BITS) * more : low;
}

long bitcode_llvm_version(const struct compile_input *input) {
    static const char alphabet[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";
    struct bits bits = {input->bytes, input->size, NAME_AT_BIT};
    if (input->size >= WRAPPER_OFFSET_AT + 4 && bits.bytes[0] != 'B')
        bits.at += 8 * (uint64_t)load32(bits.bytes + WRAPPER_OFFSET_AT);
    bool abbreviated = read_bits(&bits, CODE_BITS) != UNABBREVIATED;
    if (!abbreviated)
        read_chunks(&bits); /* the record's code */
    char name[sizeof "LLVM100."] = "";
    for (unsigned i = 0, length = read_chunks(&bits); i < length && i + 1 < sizeof name; i++)
        name[i] = (char)(abbreviated ? (unsigned)alphabet[read_bits(&bits, CHUNK_BITS)] : read_chunks(&bits));
    return starts_with(name, "LLVM") ? strtol(name + strlen("LLVM"), NULL, 10) : 0;
}

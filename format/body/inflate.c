#include "format/body/inflate.h"

enum { LONGEST_CODE = 15, QUICK_BITS = 9, LITERALS = 288, DISTANCES = 32, LENGTH_CODES = 19, END_OF_BLOCK = 256 };

/* Past the end of the input it supplies zeros, and `count` goes negative. */
struct bits {
    const uint8_t *at, *end;
    uint64_t buffer;
    int count;
};

/* A canonical Huffman code. */
struct code {
    uint16_t quick[1 << QUICK_BITS]; /* by the next bits: symbol << 4 | length, or 0 for a longer code */
    uint16_t counts[LONGEST_CODE + 1];
    uint16_t symbols[LITERALS]; /* by length, then by value */
};

struct output {
    uint8_t *start, *at, *end;
    struct dictionary dictionary;
};

/* Provides the 48 bits that a length and a distance can take together, if the input has them. */
static inline void refill(struct bits *bits) {
    if (bits->end - bits->at >= 8) {
        bits->buffer |= load64(bits->at) << (bits->count & 63);
        bits->at += (63 - bits->count) / 8;
        bits->count |= 56;
        return;
    }
    for (; bits->count <= 48 && bits->at < bits->end; bits->count += 8)
        bits->buffer |= (uint64_t)*bits->at++ << (bits->count & 63);
}

static inline unsigned take(struct bits *bits, unsigned count) {
    unsigned value = (unsigned)bits->buffer & ((1u << count) - 1);
    bits->buffer >>= count;
    bits->count -= (int)count;
    return value;
}

static unsigned refill_and_take(struct bits *bits, unsigned count) {
    refill(bits);
    return take(bits, count);
}

/* False if the lengths promise more codes than there can be. */
static bool build_code(struct code *code, const uint8_t *lengths, unsigned count) {
    uint16_t next[LONGEST_CODE + 1] = {0};
    __builtin_memset(code->counts, 0, sizeof code->counts);
    for (unsigned symbol = 0; symbol < count; symbol++)
        if (lengths[symbol])
            code->counts[lengths[symbol]]++;
    for (int length = 1, unused = 1; length <= LONGEST_CODE; length++) {
        if ((unused = 2 * unused - code->counts[length]) < 0)
            return false;
        next[length] = next[length - 1] + code->counts[length - 1];
    }
    for (unsigned symbol = 0; symbol < count; symbol++)
        if (lengths[symbol])
            code->symbols[next[lengths[symbol]]++] = (uint16_t)symbol;

    /* Codes arrive with their first bit lowest, so this counts in reverse. Each further bit doubles the table. */
    const uint16_t *symbol = code->symbols;
    store64(code->quick, 0);
    for (unsigned length = 1, reversed = 0; length <= QUICK_BITS; length++) {
        size_t half = (size_t)1 << (length - 1);
        for (size_t i = 0; i < half; i += 4)
            store64(code->quick + half + i, load64(code->quick + i));
        for (unsigned i = 0; i < code->counts[length]; i++, symbol++) {
            code->quick[reversed] = (uint16_t)(*symbol << 4 | length);
            unsigned zeros = ~reversed & ((1u << length) - 1), carry = 1u << (31 - __builtin_clz(zeros | 1));
            reversed = (reversed & (carry - 1)) | carry;
        }
    }
    return true;
}

/* Answers as `quick` does. */
static unsigned decode_long(uint64_t buffer, const struct code *code) {
    for (unsigned length = 1, value = 0, first = 0, index = 0; length <= LONGEST_CODE; length++, buffer >>= 1) {
        value = value << 1 | (unsigned)(buffer & 1);
        if (value - first < code->counts[length])
            return (unsigned)code->symbols[index + value - first] << 4 | length;
        index += code->counts[length];
        first = (first + code->counts[length]) << 1;
    }
    return LITERALS << 4;
}

/* LITERALS, which no alphabet has, for bits that are no code. */
static inline unsigned decode(struct bits *bits, const struct code *code) {
    unsigned found = code->quick[bits->buffer % (1 << QUICK_BITS)];
    if (!found)
        found = decode_long(bits->buffer, code);
    take(bits, found & 15);
    return found >> 4;
}

/* Lengths and distances share a form: 2^group symbols for each number of extra bits, and twice as many for none. Here
 * and in copy_match(), a branch would be a guess that the CPU often gets wrong. */
static inline unsigned with_extra_bits(struct bits *bits, unsigned symbol, unsigned group) {
    unsigned extra = (symbol >> group) - (symbol >> group != 0);
    return ((symbol - (extra << group)) << extra) + take(bits, extra);
}

static inline bool copy_match(struct output *out, size_t length, size_t distance) {
    enum { STRIDE = 16 };
    size_t written = (size_t)(out->at - out->start), room = (size_t)(out->end - out->at);
    if (length > room || distance > written + out->dictionary.size)
        return false;
    uint8_t *to = out->at;
    out->at += length;
    /* Whole words, where the excess is harmless at both ends and no word overlaps its source. */
    size_t in_dictionary = -(size_t)(distance > written);
    if (room >= length + STRIDE && distance >= 8 + (in_dictionary & (written + length + STRIDE))) {
        uintptr_t gap = (uintptr_t)out->dictionary.bytes + out->dictionary.size - (uintptr_t)out->start;
        const uint8_t *from = (const uint8_t *)((uintptr_t)to - distance + (in_dictionary & gap));
        do {
            store64(to, load64(from));
            store64(to + 8, load64(from + 8));
            from += STRIDE;
        } while ((to += STRIDE) < out->at);
        return true;
    }
    for (; to < out->at && distance > written; written++)
        *to++ = out->dictionary.bytes[out->dictionary.size + written - distance];
    for (; to < out->at; to++)
        *to = *(to - distance);
    return true;
}

/* Works on copies, which the compiler can keep in registers though bytes are being stored. */
static bool inflate_symbols(struct bits *stream, const struct code *literals, const struct code *distances,
                            struct output *output) {
    enum { LONGEST_MATCH_SYMBOL = 285, LONGEST_MATCH = 258, SHORTEST_MATCH = 3, DISTANCE_SYMBOLS = 30 };
    struct bits bits = *stream;
    struct output out = *output;
    while (bits.count >= 0) {
        refill(&bits);
        unsigned symbol = decode(&bits, literals);
        if (symbol < END_OF_BLOCK && out.at < out.end) {
            *out.at++ = (uint8_t)symbol;
            continue;
        }
        if (symbol <= END_OF_BLOCK || symbol > LONGEST_MATCH_SYMBOL) {
            *stream = bits;
            *output = out;
            return symbol == END_OF_BLOCK;
        }
        unsigned length = symbol == LONGEST_MATCH_SYMBOL
                              ? LONGEST_MATCH
                              : SHORTEST_MATCH + with_extra_bits(&bits, symbol - END_OF_BLOCK - 1, 2);
        symbol = decode(&bits, distances);
        if (symbol >= DISTANCE_SYMBOLS || !copy_match(&out, length, 1 + with_extra_bits(&bits, symbol, 1)))
            return false;
    }
    return false;
}

static bool inflate_stored(struct bits *bits, struct output *out) {
    take(bits, (unsigned)bits->count % 8);
    unsigned length = refill_and_take(bits, 16);
    if ((length ^ take(bits, 16)) != 0xffff || length > (size_t)(out->end - out->at))
        return false;
    while (length--)
        *out->at++ = (uint8_t)refill_and_take(bits, 8);
    return true;
}

static bool read_lengths(struct bits *bits, struct code *scratch, uint8_t *lengths, unsigned count) {
    enum { REPEAT_LAST = 16, FEW_ZEROS = 17 };
    static const uint8_t order[LENGTH_CODES] = {16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15};
    uint8_t code_lengths[LENGTH_CODES] = {0};
    for (unsigned i = 0, given = 4 + take(bits, 4); i < given; i++)
        code_lengths[order[i]] = (uint8_t)refill_and_take(bits, 3);
    if (!build_code(scratch, code_lengths, LENGTH_CODES))
        return false;
    for (unsigned at = 0; at < count;) {
        refill(bits);
        unsigned symbol = decode(bits, scratch);
        if (symbol < REPEAT_LAST) {
            lengths[at++] = (uint8_t)symbol;
            continue;
        }
        unsigned run = symbol == REPEAT_LAST ? 3 + take(bits, 2)
                       : symbol == FEW_ZEROS ? 3 + take(bits, 3)
                                             : 11 + take(bits, 7);
        if (symbol >= LENGTH_CODES || run > count - at || (symbol == REPEAT_LAST && !at))
            return false;
        for (uint8_t length = symbol == REPEAT_LAST ? lengths[at - 1] : 0; run; run--)
            lengths[at++] = length;
    }
    return true;
}

static bool inflate_dynamic(struct bits *bits, struct output *out) {
    struct code literals, distances;
    uint8_t lengths[LITERALS + DISTANCES];
    unsigned literal_count = END_OF_BLOCK + 1 + take(bits, 5), distance_count = 1 + take(bits, 5);
    return read_lengths(bits, &literals, lengths, literal_count + distance_count) &&
           build_code(&literals, lengths, literal_count) &&
           build_code(&distances, lengths + literal_count, distance_count) &&
           inflate_symbols(bits, &literals, &distances, out);
}

/* Most bodies are small enough to use the fixed codes, which take longer to build than such a body does to inflate.
 * Each macro is given the next nine bits as a number, the first bit highest. */
#define FIXED_LITERAL(v)                                                                                               \
    ((v) < 96    ? (END_OF_BLOCK + (v) / 4) << 4 | 7                                                                   \
     : (v) < 384 ? ((v) / 2u - 48) % 256 << 4 | 8                                                                      \
     : (v) < 400 ? ((v) / 2 + 88) << 4 | 8                                                                             \
                 : ((v) % 256) << 4 | 9)
#define FIXED_DISTANCE(v) ((v) / 16 << 4 | 5)
#define QUICK_8(F, v, step)                                                                                            \
    F(v), F((v) + 4 * (step)), F((v) + 2 * (step)), F((v) + 6 * (step)), F((v) + (step)), F((v) + 5 * (step)),         \
        F((v) + 3 * (step)), F((v) + 7 * (step))
#define QUICK_64(F, v)                                                                                                 \
    QUICK_8(F, v, 64), QUICK_8(F, (v) + 32, 64), QUICK_8(F, (v) + 16, 64), QUICK_8(F, (v) + 48, 64),                   \
        QUICK_8(F, (v) + 8, 64), QUICK_8(F, (v) + 40, 64), QUICK_8(F, (v) + 24, 64), QUICK_8(F, (v) + 56, 64)
#define QUICK_512(F)                                                                                                   \
    QUICK_64(F, 0), QUICK_64(F, 4), QUICK_64(F, 2), QUICK_64(F, 6), QUICK_64(F, 1), QUICK_64(F, 5), QUICK_64(F, 3),    \
        QUICK_64(F, 7)

static const struct code fixed_literals = {.quick = {QUICK_512(FIXED_LITERAL)}};
static const struct code fixed_distances = {.quick = {QUICK_512(FIXED_DISTANCE)}};

static bool inflate_block(struct bits *bits, struct output *out) {
    enum { STORED, FIXED, DYNAMIC };
    switch (take(bits, 2)) {
    case STORED:
        return inflate_stored(bits, out);
    case FIXED:
        return inflate_symbols(bits, &fixed_literals, &fixed_distances, out);
    case DYNAMIC:
        return inflate_dynamic(bits, out);
    default:
        return false;
    }
}

size_t inflate_raw(const uint8_t *stream, size_t size, struct dictionary dictionary, uint8_t *out, size_t capacity) {
    struct bits bits = {stream, stream + size, 0, 0};
    struct output output = {out, out, out + capacity, dictionary};
    for (bool is_last = false; !is_last;) {
        is_last = refill_and_take(&bits, 1);
        if (!inflate_block(&bits, &output) || bits.count < 0)
            return 0;
    }
    return (size_t)(output.at - out);
}

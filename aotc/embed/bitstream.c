/* Every block gives its length, and a function's constants come before its instructions, so little has to be read. */
#include "aotc/embed/bitstream.h"

enum { END_BLOCK, ENTER_SUBBLOCK, DEFINE_ABBREVIATION, UNABBREVIATED, FIRST_ABBREVIATION };
enum { BLOCK_INFO = 0, BLOCK_MODULE = 8, BLOCK_ATTRIBUTE_GROUPS = 10, BLOCK_CONSTANTS = 11, BLOCK_FUNCTION = 12 };
enum { ENUM_ATTRIBUTE, INTEGER_ATTRIBUTE, STRING_ATTRIBUTE = 3, STRING_PAIR_ATTRIBUTE };
enum { LITERAL, FIXED, VARIABLE, ARRAY, CHARACTER, BLOB };
enum { SET_BLOCK_ID = 1, DECLARE_BLOCKS = 1, OPERAND_LIMIT = 16, ABBREVIATION_LIMIT = 16, TOP_WIDTH = 2 };

/* The codes of types, numbers, strings, aggregates, casts and getelementptr. */
#define BIT(code) (UINT64_C(1) << (code))
#define PLAIN_CONSTANTS                                                                                                \
    ((BIT(10) - BIT(1)) | BIT(11) | BIT(12) | BIT(20) | BIT(22) | BIT(24) | BIT(26) | BIT(31) | BIT(32))

struct abbreviations {
    unsigned count;
    struct abbreviation {
        unsigned count;
        struct operand {
            unsigned encoding;
            uint64_t value;
        } operands[OPERAND_LIMIT];
    } items[ABBREVIATION_LIMIT];
};

struct stream {
    const uint8_t *bytes;
    uint64_t at, end; /* in bits */
    bool failed;
    const char *unwanted;
    struct abbreviations of_constants; /* from the BLOCKINFO block */
};

struct block {
    uint64_t id, end;
    unsigned width;
};

static uint64_t read_fixed(struct stream *stream, uint64_t width) {
    uint64_t value = 0;
    stream->failed |= width > 64 || stream->at + width > stream->end;
    for (unsigned i = 0; !stream->failed && i < width; i++, stream->at++)
        value |= (uint64_t)(stream->bytes[stream->at / 8] >> stream->at % 8 & 1) << i;
    return value;
}

static uint64_t read_variable(struct stream *stream, uint64_t width) {
    uint64_t value = 0;
    stream->failed |= width < 2 || width > 32;
    for (uint64_t shift = 0; !stream->failed; shift += width - 1) {
        uint64_t chunk = read_fixed(stream, width), more = BIT(width - 1);
        value |= shift < 64 ? (chunk & (more - 1)) << shift : 0;
        if (!(chunk & more))
            break;
    }
    return value;
}

static struct block enter_block(struct stream *stream) {
    struct block block = {.id = read_variable(stream, 8)};
    block.width = (unsigned)read_variable(stream, 4);
    stream->at = align_up(stream->at, 32);
    block.end = 32 * read_fixed(stream, 32);
    block.end += stream->at;
    return block;
}

static void define_abbreviation(struct stream *stream, struct abbreviations *known) {
    struct abbreviation read = {(unsigned)read_variable(stream, 5), .operands = {{0}}};
    stream->failed |= read.count > OPERAND_LIMIT || known->count == ABBREVIATION_LIMIT;
    for (struct operand *operand = read.operands; !stream->failed && operand < read.operands + read.count; operand++) {
        operand->encoding = read_fixed(stream, 1) ? LITERAL : (unsigned)read_fixed(stream, 3);
        if (operand->encoding <= VARIABLE)
            operand->value = read_variable(stream, operand->encoding == LITERAL ? 8 : 5);
    }
    if (!stream->failed)
        known->items[known->count++] = read;
}

static uint64_t read_scalar(struct stream *stream, struct operand operand) {
    stream->failed |= operand.encoding == ARRAY || operand.encoding >= BLOB;
    return operand.encoding == LITERAL    ? operand.value
           : operand.encoding == VARIABLE ? read_variable(stream, operand.value)
                                          : read_fixed(stream, operand.encoding == FIXED ? operand.value : 6);
}

/* Returns the record's code. `*first` becomes its first operand, if it is not abbreviated. */
static uint64_t read_record(struct stream *stream, uint64_t id, const struct abbreviations *known, uint64_t *first) {
    if (id == UNABBREVIATED) {
        uint64_t code = read_variable(stream, 6), count = read_variable(stream, 6);
        for (uint64_t i = 0; i < count && !stream->failed; i++) {
            uint64_t operand = read_variable(stream, 6);
            *first = i ? *first : operand;
        }
        return code;
    }
    stream->failed |= id - FIRST_ABBREVIATION >= known->count;
    const struct abbreviation *form = stream->failed ? NULL : &known->items[id - FIRST_ABBREVIATION];
    uint64_t code = form && form->count ? read_scalar(stream, form->operands[0]) : 0;
    for (unsigned i = 1; form && i < form->count; i++) {
        bool is_array = form->operands[i].encoding == ARRAY && i + 1 < form->count;
        uint64_t count = is_array ? read_variable(stream, 6) : 1;
        stream->failed |= count > stream->end;
        for (i += is_array; count-- && !stream->failed;)
            read_scalar(stream, form->operands[i]);
    }
    return code;
}

static void read_information(struct stream *stream, struct block block) {
    struct abbreviations others = {0};
    for (uint64_t id, subject = 0; (id = read_fixed(stream, block.width)) != END_BLOCK; others.count = 0) {
        if (id == DEFINE_ABBREVIATION)
            define_abbreviation(stream, subject == BLOCK_CONSTANTS ? &stream->of_constants : &others);
        else
            stream->failed |= read_record(stream, id, &others, &subject) != SET_BLOCK_ID;
    }
}

/* Returns 0 at the end of the record, of which `*left` operands remain. */
static uint64_t read_operand(struct stream *stream, uint64_t *left) {
    if (!*left || stream->failed)
        return 0;
    --*left;
    return read_variable(stream, 6);
}

/* Reads a string to its NUL, and returns whether it was `text`. */
static bool read_string_is(struct stream *stream, uint64_t *left, const char *text) {
    for (uint64_t letter; (letter = read_operand(stream, left));)
        text = text && (uint8_t)*text == letter ? text + 1 : NULL;
    return text && !*text;
}

/* A record holds a group's number, the parameter that it applies to, and each attribute's kind, key and value. */
static void read_attribute_groups(struct stream *stream, struct block block) {
    for (uint64_t id; (id = read_fixed(stream, block.width)) != END_BLOCK;) {
        stream->failed |= id != UNABBREVIATED;
        read_variable(stream, 6);
        uint64_t left = read_variable(stream, 6);
        read_operand(stream, &left);
        bool is_of_function = read_operand(stream, &left) == UINT32_MAX;
        while (left && !stream->failed) {
            uint64_t kind = read_operand(stream, &left);
            if (!is_of_function)
                continue;
            if (kind == STRING_ATTRIBUTE || kind == STRING_PAIR_ATTRIBUTE)
                stream->failed |= read_string_is(stream, &left, stream->unwanted);
            else
                read_operand(stream, &left);
            if (kind == STRING_PAIR_ATTRIBUTE)
                read_string_is(stream, &left, "");
            else if (kind == INTEGER_ATTRIBUTE)
                read_operand(stream, &left);
            stream->failed |= kind > STRING_PAIR_ATTRIBUTE;
        }
    }
}

static bool has_odd_constants(struct stream *stream, struct block function) {
    uint64_t unused, id = read_fixed(stream, function.width);
    stream->failed |= id != UNABBREVIATED || read_record(stream, id, NULL, &unused) != DECLARE_BLOCKS;
    if (read_fixed(stream, function.width) != ENTER_SUBBLOCK)
        return false;
    struct block block = enter_block(stream);
    while (block.id == BLOCK_CONSTANTS && (id = read_fixed(stream, block.width)) != END_BLOCK) {
        uint64_t code = read_record(stream, id, &stream->of_constants, &unused);
        if (code >= 64 || !(PLAIN_CONSTANTS & BIT(code)))
            return true;
    }
    return false;
}

static void read_module(struct stream *stream, struct block module, struct buffer *summaries) {
    struct abbreviations known = {0};
    for (uint64_t id, unused; (id = read_fixed(stream, module.width)) != END_BLOCK;) {
        if (id == DEFINE_ABBREVIATION) {
            define_abbreviation(stream, &known);
        } else if (id != ENTER_SUBBLOCK) {
            read_record(stream, id, &known, &unused);
        } else {
            struct block block = enter_block(stream);
            uint32_t size = (uint32_t)((block.end - stream->at) / 8);
            if (block.id == BLOCK_INFO)
                read_information(stream, block);
            else if (block.id == BLOCK_ATTRIBUTE_GROUPS)
                read_attribute_groups(stream, block);
            else if (block.id == BLOCK_FUNCTION)
                buffer_append(summaries, &(struct function_summary){size, has_odd_constants(stream, block)},
                              sizeof(struct function_summary));
            stream->at = block.end;
        }
    }
}

bool summarise_functions(const uint8_t *bitcode, size_t size, const char *unwanted, struct buffer *summaries) {
    struct stream stream = {bitcode, .end = 8 * (uint64_t)size, .unwanted = unwanted};
    stream.failed = read_fixed(&stream, 32) != load32("BC\xc0\xde");
    while (read_fixed(&stream, TOP_WIDTH) == ENTER_SUBBLOCK) {
        struct block block = enter_block(&stream);
        if (block.id == BLOCK_MODULE) {
            read_module(&stream, block, summaries);
            return !stream.failed && !summaries->failed;
        }
        stream.at = block.end;
    }
    return false;
}

/*
 * A greedy set cover, in the manner of zstd's COVER trainer.
 * A gram is worth the number of other bodies that hold it: deflate finds repeats within one body unaided. The
 * samples are cut into as many stretches as the dictionary has room for segments. Each stretch gives its most valuable
 * segment, whose grams are then worth nothing to the others.
 */
#include "format/body/dictionary.h"

#include "format/body/record.h"

#include <stdlib.h>
#include <string.h>

enum { GRAM_SIZE = 6, SEGMENT_SIZE = 64, SEGMENT_GRAMS = SEGMENT_SIZE - GRAM_SIZE + 1, BUCKET_BITS_LIMIT = 20 };

/* Training on more than this, picked evenly from the bodies, takes longer and gains nothing. */
enum { TRAINING_SIZE_LIMIT = 4 << 20 };

struct bucket {
    uint16_t worth;
    uint16_t mark; /* while counting, the last sample seen; afterwards, the occurrences in the sliding window */
};

struct segment {
    uint32_t start, worth;
};

struct trainer {
    uint8_t *text; /* followed by room to load a whole word */
    size_t size;
    struct bucket *buckets;
    unsigned bucket_bits;
};

size_t dictionary_size_for(size_t token_size) {
    size_t size = token_size / 24;
    return size < 4 * SEGMENT_SIZE ? 0 : size < DICTIONARY_SIZE_LIMIT ? size : DICTIONARY_SIZE_LIMIT;
}

size_t dictionary_size_for_file(size_t token_size) {
    enum { RESIDENT_LIMIT = 12 << 10 };
    size_t size = dictionary_size_for(token_size);
    return size < RESIDENT_LIMIT ? size : RESIDENT_LIMIT;
}

static struct bucket *bucket_at(const struct trainer *trainer, size_t position) {
    uint64_t gram = load64(trainer->text + position) << (64 - 8 * GRAM_SIZE);
    return &trainer->buckets[gram * UINT64_C(0x9e3779b97f4a7c15) >> (64 - trainer->bucket_bits)];
}

static void add_sample(struct trainer *trainer, const uint8_t *bytes, size_t size, uint16_t mark) {
    size_t start = trainer->size;
    memcpy(trainer->text + start, bytes, size);
    trainer->size += size;
    for (size_t at = start; at + GRAM_SIZE <= trainer->size; at++) {
        struct bucket *bucket = bucket_at(trainer, at);
        bucket->worth += bucket->mark && bucket->mark != mark && bucket->worth < UINT16_MAX;
        bucket->mark = mark;
    }
}

static void count_grams(struct trainer *trainer, struct samples samples, size_t total, size_t wanted) {
    for (size_t i = 0, passed = 0; i < samples.count; passed += samples.sizes[i++]) {
        size_t room = wanted - trainer->size;
        if (trainer->size * total <= passed * wanted)
            add_sample(trainer, samples.bytes + passed, samples.sizes[i] < room ? samples.sizes[i] : room,
                       (uint16_t)(i % UINT16_MAX + 1));
    }
    for (size_t i = 0; i < (size_t)1 << trainer->bucket_bits; i++)
        trainer->buckets[i].mark = 0;
}

/* Of the segments within [start, end), the one whose distinct grams are worth the most. */
static struct segment best_segment(const struct trainer *trainer, size_t start, size_t end) {
    struct segment best = {0};
    uint32_t worth = 0;
    size_t tail = start;
    for (size_t head = start; head + GRAM_SIZE <= end; head++) {
        struct bucket *entering = bucket_at(trainer, head);
        worth += entering->mark++ ? 0 : entering->worth;
        if (head + 1 - tail < SEGMENT_GRAMS)
            continue;
        if (worth > best.worth)
            best = (struct segment){(uint32_t)tail, worth};
        struct bucket *leaving = bucket_at(trainer, tail++);
        worth -= --leaving->mark ? 0 : leaving->worth;
    }
    for (; tail + GRAM_SIZE <= end; tail++)
        bucket_at(trainer, tail)->mark = 0;
    return best;
}

static size_t choose_segments(const struct trainer *trainer, struct segment *segments, size_t stretches) {
    size_t count = 0;
    for (size_t i = 0; i < stretches; i++) {
        struct segment best = best_segment(trainer, trainer->size * i / stretches, trainer->size * (i + 1) / stretches);
        if (best.worth < SEGMENT_GRAMS)
            continue;
        for (size_t gram = 0; gram < SEGMENT_GRAMS; gram++)
            bucket_at(trainer, best.start + gram)->worth = 0;
        segments[count++] = best;
    }
    return count;
}

/* The most valuable segments go last, where distances are cheapest and they stay in deflate's window longest. */
static int by_worth(const void *left, const void *right) {
    const struct segment *a = left, *b = right;
    if (a->worth != b->worth)
        return a->worth < b->worth ? -1 : 1;
    return (a->start > b->start) - (a->start < b->start);
}

bool dictionary_train(struct samples samples, uint8_t *out, size_t *size) {
    size_t total = 0, stretches = *size / SEGMENT_SIZE, count = 0;
    *size = 0;
    for (size_t i = 0; i < samples.count; i++)
        total += samples.sizes[i];
    size_t wanted = total < TRAINING_SIZE_LIMIT ? total : TRAINING_SIZE_LIMIT;
    if (stretches > wanted / SEGMENT_SIZE)
        stretches = wanted / SEGMENT_SIZE;
    if (!stretches)
        return true;

    struct trainer trainer = {.text = calloc(wanted + sizeof(uint64_t), 1), .bucket_bits = 8};
    while (trainer.bucket_bits < BUCKET_BITS_LIMIT && (size_t)1 << trainer.bucket_bits < 4 * wanted)
        trainer.bucket_bits++;
    trainer.buckets = calloc((size_t)1 << trainer.bucket_bits, sizeof *trainer.buckets);
    struct segment *segments = malloc(stretches * sizeof *segments);
    bool has_memory = trainer.text && trainer.buckets && segments;
    if (has_memory) {
        count_grams(&trainer, samples, total, wanted);
        count = choose_segments(&trainer, segments, stretches);
        qsort(segments, count, sizeof *segments, by_worth);
        for (size_t i = 0; i < count; i++)
            memcpy(out + i * SEGMENT_SIZE, trainer.text + segments[i].start, SEGMENT_SIZE);
    }
    free(segments);
    free(trainer.buckets);
    free(trainer.text);
    *size = count * SEGMENT_SIZE;
    return has_memory;
}

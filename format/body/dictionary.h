/* Trains the preset dictionary that lets bodies compress well one at a time. */
#ifndef THAW_FORMAT_BODY_DICTIONARY_H
#define THAW_FORMAT_BODY_DICTIONARY_H

#include "base/bytes.h"

/* Token streams, one per body, laid end to end. */
struct samples {
    const uint8_t *bytes;
    const uint32_t *sizes;
    size_t count;
};

/* The size at which a dictionary for this many token bytes saves the most, itself counted. 0 if none would pay. */
size_t dictionary_size_for(size_t token_size);

/* Smaller, for a store in a file: its dictionary stays resident, and its records do not. */
size_t dictionary_size_for_file(size_t token_size);

/* `*size` is the room at `out`, and becomes the size of the dictionary, which the same samples always make the same. It
 * is 0 if they have nothing in common: records do without. False if memory ran out. */
bool dictionary_train(struct samples samples, uint8_t *out, size_t *size);

#endif

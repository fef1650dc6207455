/*
 * The units and places of a linked module, as its facts hold them. In C++ most of a unit describes inline functions
 * that other units describe too, so all units share one table of strings, and a description that repeats the last one
 * of its name takes one byte. Fields of one kind lie together in a *column*, which deflates better.
 *
 * Only what a linked module can use is kept. That leaves out the sites, the names in fingerprints, all but one copy of
 * a shared fingerprint, and inlined functions that exist nowhere as methods.
 */
#ifndef THAW_FORMAT_CONDENSED_UNITS_H
#define THAW_FORMAT_CONDENSED_UNITS_H

#include "format/unit.h"

/* `names` is an array of strings: those of the methods in the table, with which the table of strings begins. */
void units_condense(const struct unit_list *units, struct reader places, const struct buffer *names,
                    struct buffer *out);

/* The room that units_expand() needs for the places. */
size_t condensed_places_size(const uint8_t *bytes, size_t size);

/* Borrows from `bytes` and from the strings of `names`, an array to which it adds. `file` is for messages. */
int units_expand(const char *file, const uint8_t *bytes, size_t size, struct buffer *names, uint8_t *places,
                 struct unit_list *out);

#endif

/* Which methods a profile makes hot, and what packing or evicting the others would save. */
#ifndef THAW_CLI_INSPECT_SAVING_H
#define THAW_CLI_INSPECT_SAVING_H

#include "cli/inspect/census.h"
#include "format/profile.h"

/* `profile` is sorted, or NULL, in which case a packed module's hot methods are those that it keeps mapped. */
bool is_hot(const struct census *census, struct profile *profile, const struct census_method *method);

/* The baseline is an object with all its code resident, or a module as it was linked. */
struct saving {
    uint64_t memory_before, memory_after; /* of movable bodies, once the hot ones have run */
    uint64_t store_size;                  /* the cold bodies' records and dictionary; 0 for an object */
    int64_t file_saving;
};

int estimate_saving(const struct census *census, struct profile *profile, struct saving *out);

#endif

/* A request for some methods' code, as it goes into a mailbox (jit/protocol/mailbox.h). Under the tiers' lock. */
#ifndef THAW_JIT_HOST_TIERS_TIER_REQUEST_H
#define THAW_JIT_HOST_TIERS_TIER_REQUEST_H

#include "jit/host/tiers/unit.h"

struct tier_request {
    enum tier tier;
    const struct table *module;
    struct tiered *only; /* NULL asks for every method that wants the tier */
    uint16_t entry_gate; /* if not 0, it asks for a continuation of `only` */
    bool is_alone, has_lazy_unit, has_foreign_units;
    uint8_t *bytes;      /* where it is written; NULL while it is being measured */
    uint64_t reader;     /* the serial of the helper that gets it, if that is known */
    uint32_t task_count; /* includes the tasks of the backlog that it is appended to */
    uint64_t size, room_for_code;
};

/* Call it twice: without `bytes` to measure the request, and then with them to write it. */
void request_add_tasks(struct tier_request *request);
/* Tells the methods that the request has been sent, or dropped. */
void request_mark_sent(const struct tier_request *request);

/* These are for a request that has been measured. The capacity is that of a mailbox that also holds the replies. */
uint32_t request_niceness(const struct tier_request *request);
uint64_t request_capacity(const struct tier_request *request);

/* Returns a capacity that fits any first call of the unit. It is a power of two, so a mailbox seldom has to grow. */
uint64_t largest_capacity_for(const struct tiered_unit *unit);

#endif

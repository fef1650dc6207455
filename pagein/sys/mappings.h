/* The process's mappings, as they were last read. Needs the lock, and reading them needs private descriptors. */
#ifndef THAW_PAGEIN_SYS_MAPPINGS_H
#define THAW_PAGEIN_SYS_MAPPINGS_H

#include "pagein/sys/list.h"

struct mapping {
    struct span span;
    bool is_readable : 1, is_writable : 1, is_executable : 1, is_shared : 1;
    bool has_file : 1;
    bool is_on_disk : 1;    /* its file is, unlike shared memory's */
    bool is_probe_page : 1; /* the kernel's, to which a uretprobe diverts a return */
    /* The details, which are false unless they were asked for. */
    bool is_untouched : 1; /* it has no page of its own */
    bool has_swap : 1, is_left_out_of_fork : 1, is_not_dumped : 1;
};

/* Of struct mapping, by address. */
extern struct list mappings;

/* Rises with each reading. */
extern uint64_t mappings_serial;

/* The details cost a walk of the page tables. */
bool mappings_read(bool with_details);

/* The first mapping that ends above `address`, or the end of the list. */
const struct mapping *mapping_from(uintptr_t address);

static inline const struct mapping *mappings_end(void) {
    return (const struct mapping *)mappings.items + mappings.count;
}

/* The adjoining writable mappings around an address, or an empty span. mlock() of a local splits a stack in three. */
struct span writable_run(uintptr_t address);

/* Empty until a uprobe has fired in this process. */
struct span probe_page(void);

/* For a message. NULL if unknown. */
const char *mapping_name(uintptr_t address);

#endif

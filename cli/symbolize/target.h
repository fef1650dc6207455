/* What `thaw symbolize` looks at: a core file, or a process that goes on running. */
#ifndef THAW_CLI_SYMBOLIZE_TARGET_H
#define THAW_CLI_SYMBOLIZE_TARGET_H

#include "base/buffer.h"
#include "pagein/sys/kernel.h"

#include <libelf.h>

struct file_mapping {
    struct span span;
    uint64_t offset;
    const char *path;
};

/* Memory that a core file has, or would have if it were whole. */
struct dumped_range {
    struct span span;
    uint64_t offset;
};

struct target {
    const char *name;        /* for messages */
    struct buffer mappings;  /* of struct file_mapping, by address */
    pid_t pid;               /* 0 for a core file */
    int descriptor;          /* of the core file, or of the process's memory */
    struct buffer maps_text; /* holds a process's paths */

    Elf *core;
    struct reader contents;
    struct buffer dumped; /* of struct dumped_range, by address */
    int signal;
    bool is_truncated;
};

bool is_process_id(const char *name);

/* Close the target also after a failure. */
int target_open(const char *name, struct target *out);
/* Takes `core` over. */
int target_open_core(const char *name, Elf *core, struct target *out);
void target_close(struct target *target);

/* Whether the memory is in the target itself. A core file leaves out the pages that are as their files have them. */
bool target_has(const struct target *target, uintptr_t address);
bool target_read(const struct target *target, uintptr_t address, void *to, size_t size);

/* NULL if no file is mapped there. */
const struct file_mapping *target_mapping_at(const struct target *target, uintptr_t address);

/* For items that begin with a span, and do not overlap. find_span() needs them sorted, and may return NULL. */
void sort_spans(struct buffer *items, size_t item_size);
void *find_span(const struct buffer *items, size_t item_size, uintptr_t address);

#endif

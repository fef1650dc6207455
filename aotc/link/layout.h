/* Writes a module's file anew: all that the linker placed stays where it is, and the last three segments change. */
#ifndef THAW_AOTC_LINK_LAYOUT_H
#define THAW_AOTC_LINK_LAYOUT_H

#include "aotc/link/sections.h"
#include "aotc/link/unwind.h"
#include "format/linked_file.h"

enum { INT3 = 0xcc };

enum strip { STRIP_NOTHING, STRIP_DEBUG, STRIP_ALL };

/* Where an image keeps the parts of a module. */
struct module_parts {
    Elf64_Shdr *stubs, *header, *table, *vacant, *bodies, *store, *facts, *unwind, *reserve;
    Elf64_Phdr *data_segment, *bodies_segment, *store_segment, *unwind_segment;
};

/* Fails unless they lie as module.ld asks. */
int find_parts(const struct image *image, struct module_parts *out);

void append_mapped_record(struct buffer *store, const struct body_view *view, uint64_t anchor, uint32_t index);

struct layout {
    uint32_t version;
    uint64_t bodies_address; /* a page boundary, at or above the original bodies */
    struct contents bodies, open_stubs, store, facts;
    struct contents linked_id; /* in a packed module, the build ID that the linker gave it */
    const struct unwind_table *unwind;
    uint32_t zone_size, joining_size; /* the two parts of the reserve */
    uint32_t dictionary_size, token_limit, pinned_count, awake_count, mapped_limit;
    enum strip strip;
    bool renames_text; /* see MODULE_NATIVE */
};

/* Fills `out`, which starts empty. The image is of no use afterwards. */
int write_module(const struct image *image, const struct layout *layout, struct buffer *out);

#endif

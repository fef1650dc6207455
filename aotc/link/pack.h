/* Packing: compresses a linked module's cold bodies, and moves those that a profile names together. */
#ifndef THAW_AOTC_LINK_PACK_H
#define THAW_AOTC_LINK_PACK_H

#include "aotc/link/debug_info.h"
#include "format/profile.h"

struct pack_options {
    struct profile *keep;                                           /* sorted */
    void (*progress)(uint32_t methods_done, uint32_t method_count); /* may be NULL */
};

struct pack_result {
    struct buffer file;
    struct layout_change change; /* for its debug file */
    uint32_t kept_count, dormant_count;
    uint64_t kept_size, cold_size, store_size;
};

/* The result depends only on the module as it was linked and on `keep`, however it was packed before. Afterwards
 * only the module's header and the descriptions of its methods can be read. Free `out`, also after a failure. */
int pack_module(struct linked_module *module, const struct pack_options *options, struct pack_result *out);
void pack_result_free(struct pack_result *result);

#endif

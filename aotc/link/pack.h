/* Packing: compresses a linked module's cold bodies, and moves those that a profile names together. */
#ifndef THAW_AOTC_LINK_PACK_H
#define THAW_AOTC_LINK_PACK_H

#include "format/linked_file.h"
#include "format/profile.h"

struct pack_options {
    struct profile *keep; /* sorted */
    void (*progress)(uint32_t methods_done, uint32_t method_count);
};

struct pack_result {
    struct buffer file;
    uint32_t kept_count, dormant_count;
    uint64_t kept_size, cold_size, store_size;
};

/* The result depends only on the module as it was linked and on `keep`, however it was packed before. Afterwards
 * only the module's header and the descriptions of its methods can be read. Free `out->file`, also after a failure. */
int pack_module(struct linked_module *module, const struct pack_options *options, struct pack_result *out);

#endif

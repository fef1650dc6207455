/* The variables that the JIT reads. They come from the environment when libthaw starts, and from thaw_configure(). */
#ifndef THAW_JIT_HOST_SETTINGS_H
#define THAW_JIT_HOST_SETTINGS_H

#include "jit/protocol/cache.h"

enum lazy_setting { LAZY_WHEN_ASKED, LAZY_WHEN_LARGE, LAZY_WHENEVER_POSSIBLE };

/* Each field is read without a lock, and what a pointer leads to never changes or goes. */
extern struct settings {
    const struct cache *_Atomic cache; /* NULL if it is off */
    _Atomic bool is_cache_chosen;      /* and not merely the default */
    const char *helper, *starter;
    _Atomic uint64_t threshold;
    _Atomic enum lazy_setting lazy;
    _Atomic bool tier, wait;
} settings;

/* Fills them in, the first time. */
void settings_read(void);

#endif

/* Settings that belong to folders above the loader, which offer them to thaw_configure() from their constructors. */
#ifndef THAW_LOADER_FEATURES_H
#define THAW_LOADER_FEATURES_H

struct feature {
    const char *name;
    int (*configure)(const char *value);
    struct feature *next;
};

/* Keeps `feature`. */
void feature_offer(struct feature *feature);

#endif

/* A chained hash table whose links lie in the items, so that adding never fails and an item costs two words. */
#ifndef THAW_BASE_HASH_TABLE_H
#define THAW_BASE_HASH_TABLE_H

#include "base/hash.h"

#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer) - offsetof(type, member)))

struct hash_link {
    struct hash_link *next;
};

/* Starts with `hash` set and the rest zero. */
struct hash_table {
    uint64_t (*hash)(struct hash_link *item);
    struct hash_link **buckets, *only_bucket;
    size_t count, mask;
};

/* The first of the items that may have this hash. */
struct hash_link *hash_table_chain(struct hash_table *table, uint64_t hash);
void hash_table_add(struct hash_table *table, struct hash_link *item);
void hash_table_remove(struct hash_table *table, struct hash_link *item);
void hash_table_free(struct hash_table *table);

/* An item whose key is an address. Its table has hash_address_link() for `hash`. */
struct address_link {
    struct hash_link link;
    void *address;
};

uint64_t hash_address_link(struct hash_link *item);
/* Returns the item, which must begin with its struct address_link, or NULL. */
void *hash_table_find_address(struct hash_table *table, const void *address);

/* For a name that is unique only within `scope`. */
uint64_t hash_scoped_name(const void *scope, const char *name);

#endif

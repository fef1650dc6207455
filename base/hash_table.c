#include "base/hash_table.h"

#include <stdlib.h>
#include <string.h>

enum { FEWEST_BUCKETS = 64 };

static struct hash_link **bucket(struct hash_table *table, uint64_t hash) {
    return table->buckets ? &table->buckets[hash & table->mask] : &table->only_bucket;
}

static void push(struct hash_table *table, struct hash_link *item) {
    struct hash_link **head = bucket(table, table->hash(item));
    item->next = *head;
    *head = item;
}

/* Without memory, the chains just get longer. */
static void resize(struct hash_table *table, size_t size) {
    struct hash_table old = *table;
    struct hash_link **buckets = calloc(size, sizeof *buckets);
    if (!buckets)
        return;
    table->buckets = buckets;
    table->mask = size - 1;
    for (size_t i = 0; i <= old.mask; i++) {
        for (struct hash_link *item = *bucket(&old, i), *next; item; item = next) {
            next = item->next;
            push(table, item);
        }
    }
    free(old.buckets);
}

struct hash_link *hash_table_chain(struct hash_table *table, uint64_t hash) {
    return *bucket(table, hash);
}

void hash_table_add(struct hash_table *table, struct hash_link *item) {
    if (++table->count > table->mask + 1)
        resize(table, table->buckets ? 2 * (table->mask + 1) : FEWEST_BUCKETS);
    push(table, item);
}

void hash_table_remove(struct hash_table *table, struct hash_link *item) {
    struct hash_link **at = bucket(table, table->hash(item));
    while (*at != item)
        at = &(*at)->next;
    *at = item->next;
    if (--table->count < table->mask / 8 && table->mask >= FEWEST_BUCKETS)
        resize(table, (table->mask + 1) / 2);
}

void hash_table_free(struct hash_table *table) {
    free(table->buckets);
    *table = (struct hash_table){.hash = table->hash};
}

uint64_t hash_address_link(struct hash_link *item) {
    return hash_word(0, (uintptr_t)((struct address_link *)item)->address);
}

void *hash_table_find_address(struct hash_table *table, const void *address) {
    struct hash_link *item = hash_table_chain(table, hash_word(0, (uintptr_t)address));
    while (item && ((struct address_link *)item)->address != address)
        item = item->next;
    return item;
}

uint64_t hash_scoped_name(const void *scope, const char *name) {
    return hash_bytes((uintptr_t)scope, name, strlen(name));
}

#include "debug/registry.h"

enum { JIT_NO_ACTION, JIT_REGISTER, JIT_UNREGISTER };

struct jit_entry *registry_allocate(size_t file_size) {
    struct jit_entry *entry = (struct jit_entry *)map_pages(0, sizeof *entry + file_size, PROT_READ | PROT_WRITE);
    if (entry)
        *entry = (struct jit_entry){.file = (uint8_t *)(entry + 1), .file_size = file_size};
    return entry;
}

static void notify(struct jit_entry *entry, uint32_t action) {
    struct jit_descriptor *descriptor = self.runtime.descriptor;
    descriptor->relevant = entry;
    descriptor->action = action;
    self.runtime.notify_debugger();
    descriptor->action = JIT_NO_ACTION;
}

void registry_add(struct jit_entry *entry) {
    struct jit_descriptor *descriptor = self.runtime.descriptor;
    entry->previous = NULL;
    entry->next = descriptor->first;
    keep_store_order();
    descriptor->first = entry;
    if (entry->next)
        entry->next->previous = entry;
    notify(entry, JIT_REGISTER);
}

void registry_withdraw(struct jit_entry *entry) {
    struct jit_descriptor *descriptor = self.runtime.descriptor;
    /* Walks the list, because a fork can leave `previous` out of date. */
    struct jit_entry **link = &descriptor->first;
    while (*link && *link != entry)
        link = &(*link)->next;
    if (!*link)
        return;
    *link = entry->next;
    if (entry->next)
        entry->next->previous = entry->previous;
    notify(entry, JIT_UNREGISTER);
}

void registry_remove(struct jit_entry *entry) {
    registry_withdraw(entry);
    kernel(munmap, entry, sizeof *entry + entry->file_size);
}

/* A host's own JIT may have been bound to this descriptor. Only our entries have their file right behind them. */
struct jit_entry *registry_find(const struct table *module) {
    struct jit_entry *entry = self.runtime.descriptor->first;
    while (entry && (entry->file != (uint8_t *)(entry + 1) || entry->module != module))
        entry = entry->next;
    return entry;
}

#include "pagein/call/relro.h"

#include "pagein/call/lock.h"
#include "pagein/sys/text.h"
#include "pagein/zone/writer.h"

static bool is_any_lifted;

static long set_protection(const struct table *table, int protection) {
    return kernel(mprotect, table->entries, table->method_count * sizeof(struct entry), protection);
}

/* A fork may come between any two steps here. So a table counts as read-only whenever it may be. */
bool relro_lift(struct table *table) {
    if (table->relro != RELRO_IN_FORCE)
        return true;
    if (set_protection(table, PROT_READ | PROT_WRITE))
        return false;
    is_any_lifted = true;
    keep_store_order();
    table->relro = RELRO_LIFTED;
    return true;
}

void entry_store(struct table *table, uintptr_t *word, uintptr_t value) {
    /* A process at its limit of writable memory is refused the lift. */
    if (relro_lift(table))
        __atomic_store_n(word, value, __ATOMIC_RELEASE);
    else if (!writer_write((uintptr_t)word, &value, sizeof value, PROT_READ))
        die("cannot change a read-only jump table; allow this process mprotect(), or link with -z lazy");
}

/* A detached table may be unmapped at any moment, so it stays as it is. */
void relro_restore(void) {
    if (!is_any_lifted || is_evicting())
        return;
    for (struct table *table = heap_at(pager.linked); table; table = heap_at(table->next)) {
        if (table->relro != RELRO_LIFTED)
            continue;
        table->relro = RELRO_IN_FORCE;
        if (set_protection(table, PROT_READ))
            table->relro = RELRO_NONE;
    }
    is_any_lifted = false;
}

static int64_t protect_step(void *entries) {
    struct table *table = heap_at(pager.linked);
    while (table && table->entries != entries)
        table = heap_at(table->next);
    if (table && !table->relro) {
        is_any_lifted = true;
        table->relro = RELRO_LIFTED;
    }
    return 0;
}

void protect_table(const struct entry *entries) {
    run_locked(protect_step, (void *)entries);
}

#include "pagein/proof/loans.h"

#include "pagein/call/method.h"

/* Of uintptr_t, sorted. */
static struct list loans;

/* Whether a noted word lies in the span. */
static bool is_lent(struct span span) {
    size_t index = list_search(&loans, span.start, sizeof(uintptr_t));
    return index < loans.count && ((const uintptr_t *)loans.items)[index] < span.end;
}

static bool is_modules_data(uintptr_t word) {
    FOR_EACH_OPEN_SPACE (space)
        if (area_is_used(&space->parts[PART_DATA], word) || area_is_used(&space->parts[PART_CONSTANTS], word))
            return true;
    return false;
}

bool loans_note(uintptr_t word) {
    if (!is_modules_data(word) || is_lent((struct span){word, word + 1}))
        return true;
    uintptr_t *loan = list_insert(&loans, list_search(&loans, word, sizeof word), sizeof word);
    if (loan)
        *loan = word;
    return loan;
}

static bool has_lent(const struct table *table) {
    struct span data = part_span(table, PART_DATA);
    data.start += table->method_count * sizeof(struct entry); /* the table is Thaw's own */
    return is_lent(data) || is_lent(part_span(table, PART_CONSTANTS));
}

void loans_keep_lenders(void) {
    if (!loans.count)
        return;
    FOR_EACH_RETIRED_TABLE (leader, table)
        if (has_lent(table))
            leader->proof_epoch = pager.epoch + 1;
}

void loans_clear(void) {
    loans.count = 0;
}

void loans_forget_after_fork(void) {
    loans = (struct list){0};
}

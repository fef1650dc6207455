/* Pins a method unless its inline assembly is plain: instructions that neither leave it nor ask where it is. */
#include "aotc/emit/listing.h"

static bool is_own_label(const struct compilation *job, const struct listing *listing, const struct line *line,
                         struct span name) {
    const struct line *label = find_code_label(job, listing, name);
    return label && label->method == line->method;
}

static bool is_plain_instruction(const struct compilation *job, const struct listing *listing,
                                 const struct line *line) {
    struct span operands, name, mnemonic = line_word(line, &operands);
    if (span_is_one_of(mnemonic, "j* loop* xbegin*"))
        return !span_starts(operands, "*") && next_symbol(&operands, &name) && is_own_label(job, listing, line, name);
    /* A prefix hides the mnemonic among the operands, so the whole line is searched. */
    bool names_something = false;
    for (struct span rest = line->all; next_symbol(&rest, &name); names_something |= name.text > mnemonic.text) {
        if (find_code_label(job, listing, name) ||
            span_is_one_of(name, "callq calll callw lcall* jmp jmpq ljmp* retq lret* iret*"))
            return false;
    }
    return names_something || !span_has(operands, "(%rip)");
}

/* Raw bytes stand for instructions that old assemblers lacked. */
static bool is_plain_directive(const struct line *line) {
    struct span operands, name, directive = line_word(line, &operands);
    if (span_is_one_of(directive, ".byte .short .long .quad .zero .fill .nops .p2align"))
        return !next_symbol(&operands, &name) && !span_is(operands, "232"); /* e8, a call */
    return span_starts(directive, ".cfi_") &&
           !span_is_one_of(directive, ".cfi_startproc .cfi_endproc .cfi_personality .cfi_lsda .cfi_label");
}

static bool is_plain(const struct compilation *job, const struct listing *listing, const struct line *line) {
    switch (line->kind) {
    case LINE_NOTE:
        return true;
    case LINE_LABEL:
        return span_starts(line->all, ".L");
    case LINE_DIRECTIVE:
        return is_plain_directive(line);
    case LINE_INSTRUCTION:
        return is_plain_instruction(job, listing, line);
    default:
        return false;
    }
}

/* Assembly elsewhere may jump to a named label, and would then run in a body that is not there. */
static void pin_foreign_targets(struct compilation *job, const struct listing *listing, const struct line *line) {
    struct span rest = line->all, name;
    while (next_symbol(&rest, &name)) {
        const struct line *label = find_code_label(job, listing, name);
        if (label && label->is_inline && label->method != line->method)
            pin(method_at(job, label->method), PIN_ASSEMBLY);
    }
}

void pin_odd_assembly(struct compilation *job, const struct listing *listing) {
    for (const struct line *line = listing->lines; line < listing->lines + listing->count; line++) {
        if (!line->is_inline || line->method == NO_METHOD || is_plain(job, listing, line))
            continue;
        struct method *method = method_at(job, line->method);
        pin(method, PIN_ASSEMBLY);
        pin_foreign_targets(job, listing, line);
        method->needs_plain_text |= span_is(line->all, "\t.text");
    }
}

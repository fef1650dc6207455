/*
 * Rewrites LLVM's assembly line by line, for emit.c. Each movable function becomes a body, an entry and a stub. The
 * stub takes the function's symbol, so every address, alias and vtable slot lands on it with no further work.
 *
 * A direct call or tail call from a method takes one of these forms (docs/reference/format.md):
 *
 *   call *entry+8(%rip)    to a movable method of this unit that nothing can override
 *   addr32 call symbol     from a body to anything else; as long as the first form, so a linker can turn it into that
 *   call *(%r10)           to `thaw.cell`, the name by which IR calls through the cell in its `nest` argument
 *
 * Calls in inline assembly and in TLS sequences stay as they are. The section names in compilation.h, called marks
 * here, tell which method or variable a section of the listing belongs to.
 */
#include "aotc/embed/snapshot.h"
#include "aotc/emit/listing.h"
#include "format/table.h"

#include <stdlib.h>

#define PINNED_SECTION ".text.pinned"
#define CELL_CALL "thaw.cell"

/* Above the numbers that LLVM gives to unique sections of its own. */
enum { FIRST_DATA_SECTION = 1 << 30 };

struct splitter {
    const struct compilation *job;
    const struct listing *listing;
    struct buffer *out;
    const struct line *section; /* the latest directive that changed the section */
    bool in_tls_sequence;
    bool needs_padding; /* the code so far is empty or ends in a call */
};

static void put_line(struct splitter *splitter, const struct line *line) {
    buffer_append(splitter->out, line->all.text, line->all.length + 1);
}

static bool is_movable(const struct splitter *splitter, uint32_t method) {
    return method != NO_METHOD && !method_at(splitter->job, method)->record.pin;
}

/* The method that the line's section is marked with, if the line is `.section MARKindex,...`. */
static uint32_t marked_method(const struct splitter *splitter, const struct line *line, const char *mark) {
    struct span operands;
    line_word(line, &operands);
    if (!span_starts(operands, mark))
        return NO_METHOD;
    unsigned long index = strtoul(operands.text + strlen(mark), NULL, 10);
    return index < method_count(splitter->job) ? (uint32_t)index : NO_METHOD;
}

/* What follows the type in the directive that opened the method's section: `,GROUP,comdat`, `,GROUP`, or nothing. */
static struct span group_of(const struct splitter *splitter, uint32_t method) {
    static const char type[] = "@progbits", unique[] = ",unique,";
    struct span line = splitter->listing->lines[method_at(splitter->job, method)->section_line].all;
    const char *start = memmem(line.text, line.length, type, strlen(type));
    struct span group = span_from(line, start ? start + strlen(type) : line.text + line.length);
    const char *end = memmem(group.text, group.length, unique, strlen(unique));
    return (struct span){group.text, end ? (size_t)(end - group.text) : group.length};
}

static bool is_retained(const struct splitter *splitter, uint32_t method) {
    return span_has(splitter->listing->lines[method_at(splitter->job, method)->section_line].all, "R\",@progbits");
}

/* A `nodeduplicate` comdat is a group without the word `comdat`. */
static bool is_plain_group(struct span group) {
    static const char word[] = ",comdat";
    size_t name_length = group.length - strlen(word);
    return group.length && (group.length <= strlen(word) || !span_is(span_from(group, group.text + name_length), word));
}

/* LLVM's assembler cannot read `unique` after the name of a plain group. So an empty section names the group, and the
 * next one inherits it through the flag `?`. */
static void enter_plain_group(struct splitter *splitter, struct span group) {
    buffer_printf(splitter->out, "\t.section .thaw.group,\"eG\",@progbits%.*s\n", (int)group.length, group.text);
}

static void open_section(struct splitter *splitter, uint32_t method, const char *name, const char *flags) {
    struct span group = group_of(splitter, method);
    const char *membership = group.length ? "G" : "";
    if (is_plain_group(group)) {
        enter_plain_group(splitter, group);
        membership = "?";
        group.length = 0;
    }
    buffer_printf(splitter->out, "\t.section %s,\"%s%s%s\",@progbits%.*s,unique,%u\n", name, flags, membership,
                  is_retained(splitter, method) ? "R" : "", (int)group.length, group.text, method);
}

/* Linkers put the initialisers of all files side by side. Scattered, they would make most of the code resident. */
static const char *body_section(const struct splitter *splitter, const struct method *method) {
    bool is_initialiser = span_has(splitter->listing->lines[method->section_line].all, ".text.startup,");
    return is_initialiser ? BODY_SECTION ".startup" : BODY_SECTION;
}

static void open_code(struct splitter *splitter, uint32_t index) {
    const struct method *method = method_at(splitter->job, index);
    if (method->needs_plain_text && !group_of(splitter, index).length)
        buffer_printf(splitter->out, "\t.text\n");
    else
        open_section(splitter, index, method->record.pin ? PINNED_SECTION : body_section(splitter, method), "ax");
}

/* Strips `.VARIABLE` from a section name that LLVM made as KIND.VARIABLE. A name from `#pragma clang section` stays
 * whole, even if it happens to end in the same way. */
static struct span without_variable(struct span name, const char *symbol) {
    if (!*symbol || name.length <= strlen(symbol))
        return name;
    struct span kind = {name.text, name.length - strlen(symbol) - 1};
    bool is_llvms = kind.text[kind.length] == '.' && span_is(span_from(name, kind.text + kind.length + 1), symbol) &&
                    span_is_one_of(kind, ".data* .bss* .rodata* .tdata .tbss .ldata* .lbss .lrodata*");
    return is_llvms ? kind : name;
}

/*
 * Turns `.section KIND.VARIABLE,"FLAGS",TYPE,MARKindex` into a unique section with no group. Returns false for any
 * other line. The variable's name stays only with -fdata-sections, because it can mislead the linker: a static `ro` in
 * a function `rel` would give `.data.rel.ro`.
 */
static bool put_data_section(struct splitter *splitter, const struct line *line) {
    static const char mark[] = "," DATA_MARK;
    struct span rest, name, flags;
    line_word(line, &rest);
    const char *group = next_symbol(&rest, &name) && next_symbol(&rest, &flags)
                            ? memmem(rest.text, rest.length, mark, strlen(mark))
                            : NULL;
    if (!group)
        return false;
    const struct compilation *job = splitter->job;
    uint32_t index = (uint32_t)strtoul(group + strlen(mark), NULL, 10);
    const char *symbol =
        index < variable_count(job) && !job->options->data_sections ? variable_at(job, index)->symbol : "";
    name = without_variable(name, symbol);
    buffer_printf(splitter->out, "\t.section \"%.*s\",\"", (int)name.length, name.text);
    for (size_t i = 0; i < flags.length; i++)
        buffer_append(splitter->out, &flags.text[i], flags.text[i] != 'G');
    buffer_printf(splitter->out, "\"%.*s,unique,%u\n", (int)(group - rest.text), rest.text, FIRST_DATA_SECTION + index);
    return true;
}

/* The flags of `.section NAME,"FLAGS"`, or nothing. Leaves what follows them in `rest`. */
static struct span section_flags(const struct line *line, struct span *rest) {
    line_word(line, rest);
    struct span name, flags = {rest->text, 0};
    const char *comma = memchr(rest->text, ',', rest->length);
    if (span_starts(*rest, "\""))
        next_symbol(rest, &name);
    else if (comma)
        *rest = span_from(*rest, comma);
    if (comma)
        next_symbol(rest, &flags);
    return flags;
}

/* Rewrites `.section NAME,"FLAGS",TYPE...,GROUP,unique,N` for enter_plain_group(). False for any other line. */
static bool put_unique_member(struct splitter *splitter, const struct line *line) {
    struct span rest, flags = section_flags(line, &rest), word, last = {0}, name = {0};
    if (!span_has(flags, "G"))
        return false;
    for (; next_symbol(&rest, &word); last = word)
        name = last;
    if (!name.text || !span_is(last, "unique") || span_is(name, "comdat"))
        return false;
    const char *group = name.text - 1 - (name.text[-1] == '"'), *unique = last.text - 1;
    enter_plain_group(splitter, (struct span){group, (size_t)(unique - group)});
    const char *flag = memchr(flags.text, 'G', flags.length);
    buffer_printf(splitter->out, "%.*s?%.*s%.*s\n", (int)(flag - line->all.text), line->all.text,
                  (int)(group - flag - 1), flag + 1, (int)span_from(line->all, unique).length, unique);
    return true;
}

static void put_section(struct splitter *splitter, const struct line *line) {
    uint32_t code = marked_method(splitter, line, CODE_MARK), labels = marked_method(splitter, line, LABELS_MARK);
    if (code != NO_METHOD)
        open_code(splitter, code);
    else if (labels != NO_METHOD)
        open_section(splitter, labels, is_movable(splitter, labels) ? LABELS_SECTION : ".data.rel.ro.pinned", "aw");
    else if (!put_data_section(splitter, line) && !put_unique_member(splitter, line))
        put_line(splitter, line);
}

/* Whether the line is part of a switch table that goes into its method's code section. `line` may lie just outside the
 * listing. */
static bool travels_with_code(const struct splitter *splitter, const struct line *line) {
    const struct listing *listing = splitter->listing;
    return line >= listing->lines && line < listing->lines + listing->count && line->is_switch_table &&
           method_at(splitter->job, line->method)->record.pin != PIN_OWN_SECTION;
}

static void put_switch_table(struct splitter *splitter, const struct line *line) {
    if (!travels_with_code(splitter, line - 1))
        open_code(splitter, line->method);
    put_line(splitter, line);
    if (travels_with_code(splitter, line + 1))
        return;
    /* What follows may count on the section that the table was in. Opening it needlessly would leave it empty. */
    const struct line *end = splitter->listing->lines + splitter->listing->count;
    do
        line++;
    while (line < end && (line->kind == LINE_NOTE || span_starts(line->all, "\t.type")));
    if (line < end && line->kind != LINE_SECTION)
        put_section(splitter, splitter->section);
}

/* Returns the jump with the opposite condition, or NULL if `mnemonic` is no conditional jump. */
static const char *opposite_jump(struct span mnemonic) {
    static const char *const pairs[] = {"jo", "jno", "jb", "jae", "je", "jne", "jbe", "ja",
                                        "js", "jns", "jp", "jnp", "jl", "jge", "jle", "jg"};
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        if (span_is(mnemonic, pairs[i]))
            return pairs[i ^ 1];
    return NULL;
}

enum call_form { CALL_AS_IT_IS, CALL_THROUGH_TABLE, CALL_THROUGH_CELL, CALL_UNBOUND };

static enum call_form choose_form(const struct splitter *splitter, const struct line *line, struct span operands,
                                  struct span *name, uint32_t *callee) {
    if (span_starts(operands, "*") || span_starts(operands, ".LBB") || !next_symbol(&operands, name) ||
        (operands.length && !span_is(operands, "@PLT")) || find_code_label(splitter->job, splitter->listing, *name))
        return CALL_AS_IT_IS;
    struct span plain = *name;
    const struct symbol *symbol = find_symbol(splitter->job, &plain);
    *callee = symbol ? symbol->method : NO_METHOD;
    if (symbol && is_movable(splitter, *callee) && (symbol->bound || plain.length != name->length))
        return CALL_THROUGH_TABLE;
    if (!symbol && (span_is(*name, CELL_CALL) || span_starts(*name, CELL_CALL ".")))
        return CALL_THROUGH_CELL;
    return is_movable(splitter, line->method) ? CALL_UNBOUND : CALL_AS_IT_IS;
}

/* Returns false if the line is to stay as it is. */
static bool put_call(struct splitter *splitter, const struct line *line, struct span mnemonic, struct span operands) {
    const char *verb = span_is(mnemonic, "callq") ? "callq" : "jmp", *skip = opposite_jump(mnemonic);
    if (!skip && !span_is(mnemonic, verb))
        return false;
    struct span name;
    uint32_t callee = NO_METHOD;
    enum call_form form = choose_form(splitter, line, operands, &name, &callee);
    if (form == CALL_AS_IT_IS)
        return false;
    ptrdiff_t number = line - splitter->listing->lines;
    /* A conditional tail call has no indirect form, so it becomes a plain one that the opposite condition skips. */
    if (skip)
        buffer_printf(splitter->out, "\t%s .Lthaw.skip.%td\n", skip, number);
    if (form == CALL_UNBOUND && splitter->job->options->aligns_jumps) /* the assembler aligns no prefixed jump */
        buffer_printf(splitter->out, "\t.p2align 5,,%d\n", TABLE_CALL_SIZE);
    if (form == CALL_THROUGH_TABLE)
        buffer_printf(splitter->out, "\t%s *.Lthaw.entry.%u+%zu(%%rip)\n", verb, callee,
                      offsetof(struct entry, target));
    else if (form == CALL_THROUGH_CELL) /* the `nest` argument */
        buffer_printf(splitter->out, "\t%s *(%%r10)\n", verb);
    else
        buffer_printf(splitter->out, "\t.byte 0x67\n\t%s \"%.*s\"@PLT\n", verb, (int)name.length, name.text);
    if (skip)
        buffer_printf(splitter->out, ".Lthaw.skip.%td:\n", number);
    return true;
}

static void put_instruction(struct splitter *splitter, const struct line *line) {
    struct span operands, mnemonic = line_word(line, &operands);
    bool calls = span_is(mnemonic, "callq");
    /* Linkers match the bytes of a TLS sequence, from its first instruction to its call. */
    if (span_starts(mnemonic, "lea") && (span_has(operands, "@TLSGD") || span_has(operands, "@TLSLD")))
        splitter->in_tls_sequence = true;
    bool may_leave = (calls || mnemonic.text[0] == 'j') && !splitter->in_tls_sequence && !line->is_inline;
    if (!may_leave || !put_call(splitter, line, mnemonic, operands))
        put_line(splitter, line);
    splitter->in_tls_sequence &= !calls;
    splitter->needs_padding = calls || span_is(mnemonic, "notrack");
}

static void begin_body(struct splitter *splitter, uint32_t index) {
    const char *symbol = method_at(splitter->job, index)->symbol;
    buffer_printf(splitter->out, "\t.type \"" BODY_PREFIX "%s\",@function\n\"" BODY_PREFIX "%s\":\n.Lthaw.body.%u:\n",
                  symbol, symbol, index);
    splitter->needs_padding = true;
}

/* Whether the line defines or sizes the function's symbol or its local alias, which are the stub's now. */
static bool belongs_to_stub(const struct splitter *splitter, const struct line *line) {
    struct span operands = line->all, name;
    if (line->kind != LINE_LABEL && !(line->kind == LINE_DIRECTIVE && span_is(line_word(line, &operands), ".size")))
        return false;
    const struct symbol *symbol = next_symbol(&operands, &name) ? find_symbol(splitter->job, &name) : NULL;
    return symbol && is_movable(splitter, symbol->method) &&
           span_is(name, method_at(splitter->job, symbol->method)->symbol);
}

/* Replaces the function's label and `.size` with the body's. Drops those of its local alias. */
static void put_body_edge(struct splitter *splitter, const struct line *line) {
    if (line->method == NO_METHOD)
        return;
    const struct method *method = method_at(splitter->job, line->method);
    if (line == &splitter->listing->lines[method->first_line])
        begin_body(splitter, line->method);
    else if (line == &splitter->listing->lines[method->end_line])
        buffer_printf(splitter->out, "\t.size \"" BODY_PREFIX "%s\", .-.Lthaw.body.%u\n", method->symbol, line->method);
}

/* A stack map gives a place as `.long LABEL-FUNCTION`, and the label is no longer near the function's symbol. */
static bool put_map_offset(struct splitter *splitter, const struct line *line) {
    struct span operands, label, function;
    if (!splitter->section || !span_starts(splitter->section->all, "\t.section\t.llvm_") ||
        !span_is(line_word(line, &operands), ".long") || !next_symbol(&operands, &label) ||
        !span_starts(operands, "-") || !next_symbol(&operands, &function))
        return false;
    const struct symbol *symbol = find_symbol(splitter->job, &function);
    if (!symbol || !is_movable(splitter, symbol->method))
        return false;
    buffer_printf(splitter->out, "\t.long %.*s-.Lthaw.body.%u\n", (int)label.length, label.text, symbol->method);
    return true;
}

/* The GNU property note is dropped. It claims support for CET's `endbr64` and shadow stack, which stubs and page-in
 * lack. */
static bool in_property_note(const struct splitter *splitter) {
    return splitter->section && span_starts(splitter->section->all, "\t.section\t.note.gnu.property,");
}

/* The `.file` directive is dropped, because the module in which this text is assembled emits its own. */
static bool names_the_file(const struct line *line) {
    return span_starts(line->all, "\t.file\t\"");
}

/* `.cg_profile` is dropped. It advises the linker on the order of functions, whose symbols are stubs now. */
static bool advises_on_order(const struct line *line) {
    return span_starts(line->all, "\t.cg_profile");
}

static void split_line(struct splitter *splitter, const struct line *line) {
    if (line->kind == LINE_SECTION)
        splitter->section = line;
    if (in_property_note(splitter) || advises_on_order(line) || (line->kind == LINE_NOTE && names_the_file(line)))
        return;
    /* A final int3 keeps every return address inside its body, and keeps a body from being empty. */
    if (line->kind == LINE_LABEL && splitter->needs_padding && is_movable(splitter, line->method) &&
        span_starts(line->all, ".Lfunc_end"))
        buffer_printf(splitter->out, "\tint3\n");

    if (line->kind == LINE_INSTRUCTION && line->method != NO_METHOD) {
        put_instruction(splitter, line);
    } else if (travels_with_code(splitter, line)) {
        put_switch_table(splitter, line);
    } else if (line->kind == LINE_SECTION) {
        if (!travels_with_code(splitter, line + 1))
            put_section(splitter, line);
    } else if (belongs_to_stub(splitter, line)) {
        put_body_edge(splitter, line);
    } else if (line->kind != LINE_DIRECTIVE || !put_map_offset(splitter, line)) {
        put_line(splitter, line);
    }
}

static void put_stub_symbol(struct splitter *splitter, const char *prefix, const char *name, const char *suffix) {
    buffer_printf(splitter->out, "\"%s%s%s\":\n\t.size \"%s%s%s\", %d\n", prefix, name, suffix, prefix, name, suffix,
                  STUB_JUMP_SIZE);
}

static void put_stub_and_entry(struct splitter *splitter, uint32_t index) {
    const struct method *method = method_at(splitter->job, index);
    unsigned alignment = method->stub_alignment > 2 ? method->stub_alignment : 2;
    open_section(splitter, index, STUB_SECTION, "ax");
    buffer_printf(splitter->out, "\t.balign %u\n\t.zero %u,0xcc\n.Lthaw.stub.%u:\n", alignment,
                  (unsigned)align_up(STUB_SIZE - STUB_JUMP_SIZE, alignment), index);
    put_stub_symbol(splitter, "", method->symbol, "");
    if (method->has_local_alias)
        put_stub_symbol(splitter, ".L", method->symbol, "$local");
    buffer_printf(splitter->out, "\tjmp *.Lthaw.entry.%u+%zu(%%rip)\n", index, offsetof(struct entry, target));

    /* The entry's `arg` starts as the method's index; the unit's id is added once it is known. The R_X86_64_NONE
     * relocation makes --gc-sections keep the stub for as long as it keeps the entry. */
    open_section(splitter, index, ENTRY_SECTION, "aw");
    buffer_printf(splitter->out,
                  "\t.balign %zu\n.Lthaw.entry.%u:\n\t.reloc .Lthaw.entry.%u, R_X86_64_NONE, .Lthaw.stub.%u\n"
                  "\t.quad %u, .Lthaw.body.%u\n",
                  sizeof(struct entry), index, index, index, index, index);
    if (!method->has_labels)
        return;
    open_code(splitter, index);
    buffer_printf(splitter->out, "\t.long .Lthaw.labels.%u-.\n", index);
}

/* Defines a symbol at the start of each method's computed-goto tables, before the listing fills their section. */
static void open_label_tables(struct splitter *splitter) {
    for (uint32_t i = 0; i < method_count(splitter->job); i++) {
        if (!is_movable(splitter, i) || !method_at(splitter->job, i)->has_labels)
            continue;
        open_section(splitter, i, LABELS_SECTION, "aw");
        buffer_printf(splitter->out, ".Lthaw.labels.%u:\n\t.text\n", i);
    }
}

/* Lists where each of the unit's variables lies: see PLACES_SECTION. */
static void put_places(struct splitter *splitter) {
    const struct compilation *job = splitter->job;
    buffer_printf(splitter->out, "\t.section " PLACES_SECTION ",\"\",@progbits\n\t.quad 0, %u\n", variable_count(job));
    for (uint32_t i = 0; i < variable_count(job); i++)
        buffer_printf(splitter->out, "\t.quad \"%s\"%s\n", variable_at(job, i)->symbol,
                      variable_at(job, i)->record.flags & UNIT_THREAD_LOCAL ? "@DTPOFF" : "");
}

/* The stubs go last, unless data is `!associated` with a function: the assembler must have met its symbol by then. */
static uint32_t line_for_stubs(const struct compilation *job, const struct listing *listing) {
    uint32_t index = 0;
    for (uint32_t i = 0; i < method_count(job); i++)
        index = method_at(job, i)->end_line > index ? method_at(job, i)->end_line : index;
    for (struct span rest; index < listing->count; index++)
        if (listing->lines[index].kind == LINE_SECTION && span_has(section_flags(&listing->lines[index], &rest), "o"))
            break;
    return index;
}

void split_methods(const struct compilation *job, const struct listing *listing, struct buffer *out) {
    struct splitter splitter = {.job = job, .listing = listing, .out = out};
    open_label_tables(&splitter);
    uint32_t stubs_at = line_for_stubs(job, listing);
    for (uint32_t i = 0; i < stubs_at; i++)
        split_line(&splitter, &listing->lines[i]);
    for (uint32_t i = 0; i < method_count(job); i++)
        if (is_movable(&splitter, i))
            put_stub_and_entry(&splitter, i);
    for (uint32_t i = stubs_at; i < listing->count; i++)
        split_line(&splitter, &listing->lines[i]);
    put_places(&splitter);
    put_snapshot_links(job, listing, out);
    buffer_printf(out, "\t.section " UNIT_SECTION ",\"\",@progbits\n");
}

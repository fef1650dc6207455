#include "vm.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int variable_named(const char *name) {
    static const char *const names[VARIABLE_COUNT] = {"self", "arg", "i", "t", "k"};
    int index = 0;
    while (index < VARIABLE_COUNT && strcmp(names[index], name) != 0)
        index++;
    check(index < VARIABLE_COUNT, "no such variable");
    return index;
}

static struct word parse_word(const char *text) {
    static const char *const prefixes[END] = {
        [STORE] = ">",    [ADD] = "+",         [MULTIPLY] = "*", [LESS] = "<",  [FIELD] = ".", [NEW] = "new:",
        [SEND] = "send:", [SIGNAL] = "signal", [LOOP] = "[",     [WHILE] = "?", [REPEAT] = "]"};
    struct word word = {.opcode = isdigit((unsigned char)text[0]) ? NUMBER : LOAD};
    for (enum opcode opcode = STORE; opcode < END; opcode++)
        if (!strncmp(text, prefixes[opcode], strlen(prefixes[opcode])))
            word.opcode = opcode;
    snprintf(word.name, sizeof word.name, "%s", text + (word.opcode >= STORE ? strlen(prefixes[word.opcode]) : 0));
    word.operand =
        word.opcode == LOAD || word.opcode == STORE ? variable_named(word.name) : (int)strtol(word.name, NULL, 10);
    return word;
}

/* Loops do not nest. */
void parse(const char *source, struct word *words) {
    char text[NAME_SIZE];
    int count = 0, loop = 0, test = 0;
    for (int length; sscanf(source, "%15s%n", text, &length) == 1; source += length, count++) {
        check(count + 1 < WORD_LIMIT, "a method is too long");
        words[count] = parse_word(text);
        loop = words[count].opcode == LOOP ? count : loop;
        test = words[count].opcode == WHILE ? count : test;
        if (words[count].opcode == REPEAT) {
            words[count].operand = loop;
            words[test].operand = count;
        }
    }
    words[count] = (struct word){.opcode = END};
}

static void push(struct frame *frame, value item) {
    check(frame->count < VARIABLE_COUNT + STACK_LIMIT, "the stack is full");
    frame->slots[frame->count++] = item;
}

static value pop(struct frame *frame) {
    return frame->slots[--frame->count];
}

static value combine(const struct word *word, value left, value right) {
    switch (word->opcode) {
    case ADD:
        return from_number(to_number(left) + to_number(right));
    case MULTIPLY:
        return from_number(to_number(left) * to_number(right));
    case LESS:
        return from_number(left < right);
    case NEW:
        return allocate(find_class(word->name)->object, left, right);
    default:
        return send(left, word->name, right);
    }
}

static value run(struct method *method, struct frame *frame) {
    /* A copy, because the method may be redefined while this call goes on. */
    struct word words[WORD_LIMIT];
    memcpy(words, method->words, sizeof words);
    int back_edges = 0;
    for (const struct word *word = words; word->opcode != END; word++) {
        if (word->opcode == NUMBER || word->opcode == LOAD) {
            push(frame, word->opcode == NUMBER ? from_number(word->operand) : frame->slots[word->operand]);
        } else if (word->opcode == STORE) {
            frame->slots[word->operand] = pop(frame);
        } else if (word->opcode == FIELD) {
            const struct object *object = (struct object *)pop(frame);
            push(frame, object ? object->fields[word->operand] : 0);
        } else if (word->opcode == SIGNAL) {
            vm.signal(to_number(pop(frame)));
        } else if (word->opcode == WHILE) {
            word = to_number(pop(frame)) ? word : &words[word->operand];
        } else if (word->opcode == REPEAT) {
            if (++back_edges == HOT_BACK_EDGES && !memcmp(words, method->words, sizeof words))
                return compile(method, word->operand)(frame->slots);
            word = &words[word->operand];
        } else if (word->opcode != LOOP) {
            value right = pop(frame), left = pop(frame);
            push(frame, combine(word, left, right));
        }
    }
    return pop(frame);
}

value interpret(value self, value arg) {
    struct method *method = vm.interpreted;
    struct frame frame = {vm.frame, method->class->object, {self, arg}, VARIABLE_COUNT};
    vm.frame = &frame;
    value result = run(method, &frame);
    vm.frame = frame.caller;
    return result;
}

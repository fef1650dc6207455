/*
 * A small object-oriented VM, on one thread.
 *
 *     classes.c      classes, methods, sends and inline caches: which Thaw module holds what
 *     interpreter.c  runs a method until it is used again, or loops for long
 *     compiler.c     turns it into IR, with a stack map at every call
 *     heap.c         a copying collector with two generations
 *
 * A method takes `self` and `arg`, and is written as words for a stack machine:
 *
 *     12  self arg i t k      push a number or a variable      + * <         arithmetic
 *     >i                      pop into a variable              .0 .1         a field of an object
 *     new:Pair                an object, from two fields       send:sum      call, with a receiver and an argument
 *     [ condition ? body ]    loop, on an empty stack          signal        pop a number and tell the host
 */
#ifndef VM_H
#define VM_H

#include <stdbool.h>
#include <thaw/thaw.h>

/* An odd value is a number, and an even one an object or 0. */
typedef intptr_t value;

static inline value from_number(intptr_t number) {
    return number * 2 + 1;
}

static inline intptr_t to_number(value number) {
    return number >> 1;
}

/* Objects never change, so only code can lead from old memory to a young object. A class is an object too, with no
 * class: its fields are its parent, and its struct class as a number. */
struct object {
    value class, fields[2];
    value forward; /* its copy, during a collection */
};

enum { METHOD_LIMIT = 8, WORD_LIMIT = 64, NAME_SIZE = 16, VARIABLE_COUNT = 5, STACK_LIMIT = 8, HOT_BACK_EDGES = 100 };

enum opcode { NUMBER, LOAD, STORE, ADD, MULTIPLY, LESS, FIELD, NEW, SEND, SIGNAL, LOOP, WHILE, REPEAT, END };

struct word {
    enum opcode opcode;
    int operand; /* for WHILE and REPEAT, where the loop's other end is */
    char name[NAME_SIZE];
};

typedef value method_function(value self, value arg);

struct method {
    struct class *class;
    const char *selector;
    struct word words[WORD_LIMIT];
    int uses;
    method_function *entry;       /* stays the same through every version */
    method_function *boxed_entry; /* the same, except in a value type, whose methods take `self` unboxed */
};

struct class {
    struct class *next, *parent;
    char name[NAME_SIZE];
    value object;
    bool is_value_type, is_forgotten;
    thaw_module *module; /* declares its methods */
    struct method methods[METHOD_LIMIT];
    int method_count;
};

/* An inline cache. It lies in compiled code's data, since code itself is never patched. */
struct send {
    value class; /* weak */
    void *cell;
    const char *selector;
    struct code *code;
};

/* One compiled version of a method, for as long as its module lives. */
struct code {
    struct code *next, *next_young;
    struct class *owner; /* NULL once that has died */
    struct word words[WORD_LIMIT];
    value *references;
    struct send *sends;
    size_t reference_count, send_count;
    bool is_young; /* it refers to young objects */
};

/* The collector finds the interpreter's values here, and those of compiled code through stack maps. */
struct frame {
    struct frame *caller;
    value class, slots[VARIABLE_COUNT + STACK_LIMIT];
    int count;
};

struct vm {
    struct class *classes;
    struct code *codes, *young_codes;
    struct frame *frame;
    struct method *interpreted; /* what the next call of interpret() is for */
    void (*signal)(intptr_t number);
    long compiles, loop_entries, codes_freed, classes_freed, sends_linked, sends_unlinked;
    long minor_collections, major_collections, codes_visited, codes_skipped, frames_visited;
};

extern struct vm vm;

/* main.c */
void check(bool holds, const char *what);

/* classes.c */
struct class *define_class(const char *name, struct class *parent, bool is_value_type);
struct class *find_class(const char *name);
struct class *class_described_by(value object);
/* Defines it again if it exists, even while it runs. */
struct method *define_method(struct class *class, const char *selector, const char *source);
value send(value receiver, const char *selector, value arg);
void link_send(struct send *site, value receiver);
void unlink_send(struct send *site);
void bury_class(struct class *class);

/* interpreter.c */
void parse(const char *source, struct word *words);
value interpret(value self, value arg);

/* compiler.c. Installs a new version of the method. If `loop` is the index of one, returns a function that goes on from
 * there with the interpreter's variables. */
typedef value loop_entry(const value *variables);
loop_entry *compile(struct method *method, int loop);

/* heap.c */
value allocate(value class, value first, value second);
bool is_young(value object);
void remember(struct code *code);
void collect_garbage(bool is_major);

#endif

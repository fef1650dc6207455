/* Puts the VM through its paces, and checks every answer. */
#include "vm.h"

#include <stdio.h>
#include <stdlib.h>

struct vm vm;

void check(bool holds, const char *what) {
    if (!holds) {
        fprintf(stderr, "tinyvm: %s\n", what);
        exit(1);
    }
}

static intptr_t ask(const struct class *class, const char *selector, intptr_t arg) {
    return to_number(send(allocate(class->object, from_number(3), from_number(4)), selector, from_number(arg)));
}

static void compile_on_second_use(struct class *pair) {
    define_method(pair, "sum", "self .0 self .1 +");
    check(ask(pair, "sum", 0) == 7 && vm.compiles == 0, "the first use is interpreted");
    check(ask(pair, "sum", 0) == 7 && vm.compiles == 1, "the second use compiles");
    puts("a method is compiled on its second use");
}

/* `k` holds a young object, and later an old one, while the compiled loop allocates. */
static void compile_a_running_loop(struct class *pair) {
    define_method(pair, "churn",
                  "0 >i 0 >t self >k [ i arg < ? t i 1 new:Pair 0 send:sum + k 0 send:sum + >t "
                  "k .1 k .0 new:Pair >k i 1 + >i ] t");
    const intptr_t n = 20000;
    check(ask(pair, "churn", n) == n * (n + 1) / 2 + 7 * n, "the loop's sum is wrong");
    check(vm.loop_entries == 1 && vm.frames_visited && vm.major_collections, "the loop ran compiled, and collected");
    check(vm.sends_linked == 2, "moving a class leaves its sends linked");
    puts("a loop goes on in compiled code, whose objects move under it");
}

static void redefine_halfway(intptr_t i) {
    if (i != 500)
        return;
    define_method(find_class("Metres"), "scaled", "self arg * 1 +");
    define_method(find_class("Pair"), "measure", "42");
    collect_garbage(true);
}

static void redefine_while_running(struct class *pair) {
    struct class *metres = define_class("Metres", NULL, true);
    struct method *scaled = define_method(metres, "scaled", "self arg *");
    define_method(pair, "measure", "0 >i 0 >t [ i arg < ? i signal t 5 0 new:Metres 2 send:scaled + >t i 1 + >i ] t");
    vm.signal = redefine_halfway;
    check(ask(pair, "measure", 1000) == 500 * 10 + 500 * 11, "the running call finishes as it began, with new callees");
    check(ask(pair, "measure", 1000) == 42, "the next call runs the new definition");
    check(to_number(scaled->entry(from_number(6), from_number(7))) == 43, "an unboxed call needs no box");
    collect_garbage(true);
    check(vm.codes_freed == 2, "both old versions are freed");
    puts("a value type's unboxing entry follows a redefinition, made while its caller runs");
}

static void collect_dead_classes(struct class *pair) {
    enum { ROUNDS = 10 };
    define_method(pair, "twice", "self 0 send:sum self 0 send:sum +");
    long codes_before = vm.codes_freed;
    for (int round = 0; round < ROUNDS; round++) {
        struct class *passing = define_class("Passing", pair, false);
        define_method(passing, "sum", "self .0 self .1 new:Passing .1");
        for (int use = 0; use < 3; use++)
            check(ask(passing, "twice", 0) == 8, "an inherited method calls the subclass's");
        collect_garbage(false);
        check(ask(passing, "twice", 0) == 8, "a cache follows its class when that moves");
        passing->is_forgotten = true;
        collect_garbage(true);
    }
    check(ask(pair, "twice", 0) == 14, "the caches are linked anew");
    check(vm.classes_freed == ROUNDS && vm.codes_freed == codes_before + ROUNDS, "dead classes go with their code");
    check(vm.sends_unlinked == 2 * ROUNDS, "sends to dead classes are unlinked");
    check(vm.codes_visited && vm.codes_skipped > vm.codes_visited, "minor collections visit few methods");
    puts("dead classes are collected with their code");
}

int main(void) {
    struct class *pair = define_class("Pair", NULL, false);
    compile_on_second_use(pair);
    compile_a_running_loop(pair);
    redefine_while_running(pair);
    collect_dead_classes(pair);
    printf("%ld compiles, %ld minor and %ld major collections\n", vm.compiles, vm.minor_collections,
           vm.major_collections);
}

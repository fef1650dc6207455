/*
 * Writes a method as IR text. Each variable and stack slot is an alloca, which LLVM turns into registers. Each call
 * that can collect is a statepoint, so LLVM writes a stack map for it and reloads what may have moved.
 */
#include "vm.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define VALUE "ptr addrspace(1)"

/* What compiled code refers to lies in two arrays, where the collector finds it. */
static const char prelude[] = "%%send = type {" VALUE ", ptr, ptr, ptr}\n"
                              "@references = global [%d x " VALUE "] zeroinitializer\n"
                              "@sends = global [%d x %%send] zeroinitializer\n"
                              "declare " VALUE " @allocate(" VALUE ", " VALUE ", " VALUE ")\n"
                              "declare void @link_send(ptr, " VALUE ")\n"
                              "declare " VALUE " @tell_host(" VALUE ")\n"
                              "declare " VALUE " @thaw.cell(ptr nest, " VALUE ", " VALUE ")\n"
                              "declare token @llvm.experimental.gc.statepoint.p0(i64, i32, ptr, i32, i32, ...)\n"
                              "declare " VALUE " @llvm.experimental.gc.result.p1(token)\n"
                              "declare " VALUE " @llvm.experimental.gc.relocate.p1(token, i32, i32)\n";

struct writer {
    FILE *ir;
    int depth; /* slots in use, with the variables */
    int next;  /* the number of the next register */
    int references, sends;
};

#define EMIT(writer, ...) fprintf((writer)->ir, __VA_ARGS__)
/* Emits an instruction with a result, and yields that result's number. Its operands must not emit anything. */
#define RESULT(writer, ...)                                                                                            \
    (EMIT(writer, "  %%r%d = ", (writer)->next), EMIT(writer, __VA_ARGS__), EMIT(writer, "\n"), (writer)->next++)

static int load(struct writer *writer, int slot) {
    return RESULT(writer, "load " VALUE ", ptr %%slot%d", slot);
}

static void store(struct writer *writer, int slot, int result) {
    EMIT(writer, "  store " VALUE " %%r%d, ptr %%slot%d\n", result, slot);
}

static void push(struct writer *writer, int result) {
    store(writer, writer->depth++, result);
}

static int pop(struct writer *writer) {
    return load(writer, --writer->depth);
}

static int pop_number(struct writer *writer) {
    int item = pop(writer), bits = RESULT(writer, "ptrtoint " VALUE " %%r%d to i64", item);
    return RESULT(writer, "ashr i64 %%r%d, 1", bits);
}

static void push_number(struct writer *writer, int number) {
    int doubled = RESULT(writer, "shl i64 %%r%d, 1", number), bits = RESULT(writer, "or i64 %%r%d, 1", doubled);
    push(writer, RESULT(writer, "inttoptr i64 %%r%d to " VALUE, bits));
}

static void write_arithmetic(struct writer *writer, enum opcode opcode) {
    int right = pop_number(writer), left = pop_number(writer);
    int result = RESULT(writer, "%s i64 %%r%d, %%r%d",
                        opcode == ADD        ? "add"
                        : opcode == MULTIPLY ? "mul"
                                             : "icmp slt",
                        left, right);
    push_number(writer, opcode == LESS ? RESULT(writer, "zext i1 %%r%d to i64", result) : result);
}

/* `call` is the part of a statepoint that names the function and its arguments. Returns the call's result. */
static int write_statepoint(struct writer *writer, const char *call) {
    int first = writer->next;
    for (int slot = 0; slot < writer->depth; slot++)
        load(writer, slot);
    int token = writer->next++;
    EMIT(writer,
         "  %%r%d = call token (i64, i32, ptr, i32, i32, ...) @llvm.experimental.gc.statepoint.p0("
         "i64 0, i32 0, %s, i32 0, i32 0) [\"gc-live\"(",
         token, call);
    for (int slot = 0; slot < writer->depth; slot++)
        EMIT(writer, "%s" VALUE " %%r%d", slot ? ", " : "", first + slot);
    EMIT(writer, ")]\n");
    for (int slot = 0; slot < writer->depth; slot++)
        store(writer, slot,
              RESULT(writer, "call " VALUE " @llvm.experimental.gc.relocate.p1(token %%r%d, i32 %d, i32 %d)", token,
                     slot, slot));
    return RESULT(writer, "call " VALUE " @llvm.experimental.gc.result.p1(token %%r%d)", token);
}

static void write_new(struct writer *writer) {
    char call[256];
    int second = pop(writer), first = pop(writer);
    int class =
        RESULT(writer, "load " VALUE ", ptr getelementptr (" VALUE ", ptr @references, i64 %d)", writer->references);
    writer->references++;
    snprintf(call, sizeof call,
             "ptr elementtype(" VALUE " (" VALUE ", " VALUE ", " VALUE ")) @allocate, i32 3, i32 0, " VALUE
             " %%r%d, " VALUE " %%r%d, " VALUE " %%r%d",
             class, first, second);
    push(writer, write_statepoint(writer, call));
}

/* If the receiver's class is the cached one, a send is one `call *cell`. */
static void write_send(struct writer *writer) {
    char call[256];
    int arg = pop(writer), receiver = pop(writer), number = writer->sends++;
    int site = RESULT(writer, "getelementptr %%send, ptr @sends, i64 %d", number);
    int cell = RESULT(writer, "getelementptr %%send, ptr @sends, i64 %d, i32 1", number);
    int class = RESULT(writer, "load " VALUE ", " VALUE " %%r%d", receiver);
    int cached = RESULT(writer, "load " VALUE ", ptr %%r%d", site);
    int hit = RESULT(writer, "icmp eq " VALUE " %%r%d, %%r%d", class, cached);
    EMIT(writer, "  br i1 %%r%d, label %%hit%d, label %%miss%d\n", hit, number, number);
    EMIT(writer, "miss%d:\n  call void @link_send(ptr %%r%d, " VALUE " %%r%d)\n", number, site, receiver);
    EMIT(writer, "  br label %%hit%d\nhit%d:\n", number, number);
    snprintf(call, sizeof call,
             "ptr elementtype(" VALUE " (ptr, " VALUE ", " VALUE ")) @thaw.cell, i32 3, i32 0, "
             "ptr nest %%r%d, " VALUE " %%r%d, " VALUE " %%r%d",
             cell, receiver, arg);
    push(writer, write_statepoint(writer, call));
}

static void write_signal(struct writer *writer) {
    char call[256];
    snprintf(call, sizeof call, "ptr elementtype(" VALUE " (" VALUE ")) @tell_host, i32 1, i32 0, " VALUE " %%r%d",
             pop(writer));
    write_statepoint(writer, call);
}

static void write_word(struct writer *writer, const struct word *word, int index) {
    int item;
    switch (word->opcode) {
    case NUMBER:
        push_number(writer, RESULT(writer, "add i64 0, %d", word->operand));
        break;
    case LOAD:
        push(writer, load(writer, word->operand));
        break;
    case STORE:
        store(writer, word->operand, pop(writer));
        break;
    case ADD:
    case MULTIPLY:
    case LESS:
        write_arithmetic(writer, word->opcode);
        break;
    case FIELD:
        item = pop(writer);
        item = RESULT(writer, "getelementptr i64, " VALUE " %%r%d, i64 %d", item, 1 + word->operand);
        push(writer, RESULT(writer, "load " VALUE ", " VALUE " %%r%d", item));
        break;
    case NEW:
        write_new(writer);
        break;
    case SEND:
        write_send(writer);
        break;
    case SIGNAL:
        write_signal(writer);
        break;
    case LOOP:
        EMIT(writer, "  br label %%word%d\nword%d:\n", index, index);
        break;
    case WHILE:
        item = pop_number(writer);
        item = RESULT(writer, "icmp ne i64 %%r%d, 0", item);
        EMIT(writer, "  br i1 %%r%d, label %%word%d, label %%word%d\nword%d:\n", item, index, word->operand, index);
        break;
    case REPEAT:
        EMIT(writer, "  br label %%word%d\nword%d:\n", word->operand, index);
        break;
    case END:
        EMIT(writer, "  ret " VALUE " %%r%d\n}\n", pop(writer));
    }
}

/* `run` starts at the beginning, and `resume` at a loop. They share their references and caches. */
static void write_function(FILE *ir, const struct word *words, int loop) {
    struct writer writer = {.ir = ir, .depth = VARIABLE_COUNT};
    fprintf(ir, "define " VALUE " %s uwtable gc \"statepoint-example\" {\n",
            loop < 0 ? "@run(" VALUE " %self, " VALUE " %arg)" : "@resume(ptr %variables)");
    for (int slot = 0; slot < VARIABLE_COUNT + STACK_LIMIT; slot++)
        fprintf(ir, "  %%slot%d = alloca " VALUE "\n  store " VALUE " null, ptr %%slot%d\n", slot, slot);
    if (loop < 0)
        fprintf(ir, "  store " VALUE " %%self, ptr %%slot0\n  store " VALUE " %%arg, ptr %%slot1\n");
    for (int slot = 0; loop >= 0 && slot < VARIABLE_COUNT; slot++) {
        int place = RESULT(&writer, "getelementptr i64, ptr %%variables, i64 %d", slot);
        store(&writer, slot, RESULT(&writer, "load " VALUE ", ptr %%r%d", place));
    }
    if (loop >= 0)
        fprintf(ir, "  br label %%word%d\nskipped:\n", loop);
    for (int i = 0; !i || words[i - 1].opcode != END; i++)
        write_word(&writer, &words[i], i);
}

static value tell_host(value number) {
    vm.signal(to_number(number));
    return 0;
}

static void *find_runtime(void *code, const char *name) {
    (void)code;
    return !strcmp(name, "allocate")    ? (void *)allocate
           : !strcmp(name, "link_send") ? (void *)link_send
           : !strcmp(name, "tell_host") ? (void *)tell_host
                                        : NULL;
}

/* Until now a frame may have been running in it, so the collector had to keep its references current. */
static void forget_code(void *user) {
    struct code *code = user, **at = &vm.codes, **young = &vm.young_codes;
    while (*at != code)
        at = &(*at)->next;
    *at = code->next;
    while (*young && *young != code)
        young = &(*young)->next_young;
    if (*young)
        *young = code->next_young;
    vm.codes_freed++;
    free(code);
}

static void fill_data(struct code *code, thaw_module *module) {
    code->references = thaw_symbol(module, "references");
    code->sends = thaw_symbol(module, "sends");
    for (const struct word *word = code->words; word->opcode != END; word++) {
        if (word->opcode == SEND)
            code->sends[code->send_count++] = (struct send){.selector = word->name, .code = code};
        if (word->opcode == NEW && is_young(code->references[code->reference_count++] = find_class(word->name)->object))
            remember(code);
    }
}

static thaw_module *load_code(struct code *code, const char *name, int loop) {
    int references = 0, sends = 0;
    for (const struct word *word = code->words; word->opcode != END; word++) {
        references += word->opcode == NEW;
        sends += word->opcode == SEND;
    }
    char *text;
    size_t size;
    FILE *ir = open_memstream(&text, &size);
    check(ir, "out of memory");
    fprintf(ir, prelude, references, sends);
    write_function(ir, code->words, -1);
    if (loop >= 0)
        write_function(ir, code->words, loop);
    check(!fclose(ir), "out of memory");
    thaw_module *module;
    thaw_load_options options = {
        .size = sizeof options, .name = name, .resolve = find_runtime, .freed = forget_code, .user = code};
    if (thaw_load_bytes(text, size, &options, &module))
        check(false, thaw_error());
    free(text);
    return module;
}

loop_entry *compile(struct method *method, int loop) {
    struct code *code = calloc(1, sizeof *code);
    check(code, "out of memory");
    memcpy(code->words, method->words, sizeof code->words);
    thaw_module *module = load_code(code, method->selector, loop);
    code->owner = method->class;
    code->next = vm.codes;
    vm.codes = code;
    fill_data(code, module);
    loop_entry *resume = loop < 0 ? NULL : thaw_symbol(module, "resume");
    /* From here on the method keeps the module alive, and after that any frame that is in it. */
    if (thaw_replace(method->entry, thaw_symbol(module, "run"), NULL) || thaw_unload(module))
        check(false, thaw_error());
    vm.compiles++;
    vm.loop_entries += loop >= 0;
    return resume;
}

/* Allocas, addresses, loads and stores. */
#include "jit/codegen/lowering.h"

#include "jit/compile/gates.h"

enum { INLINE_MEMORY_LIMIT = 64 /* bytes that are copied or filled without a call */ };

/* ---- Allocas ---- */

static uint64_t element_size(struct lowering *lowering, LLVMTypeRef type) {
    if (LLVMGetTypeKind(type) == LLVMScalableVectorTypeKind)
        give_up(lowering, "a scalable vector");
    return LLVMABISizeOfType(lowering->facts->types.layout, type);
}

/* Unoptimised IR keeps every local in an alloca. One that is only loaded and stored whole can live in a register. */
static void place_alloca(struct lowering *lowering, LLVMValueRef alloca, uint64_t count) {
    struct graph *graph = lowering->graph;
    LLVMTypeRef type = LLVMGetAllocatedType(alloca);
    node_id node;
    if (is_variable(alloca)) {
        enum bank bank = bank_of_part(describe_type(&lowering->facts->types, type)->parts[0]);
        PUSH(graph->arena, graph->variables, node = add_node(graph, (struct node){NODE_VARIABLE, .bank = bank}));
    } else {
        uint64_t size;
        if (__builtin_mul_overflow(count, element_size(lowering, type), &size))
            size = UINT64_MAX;
        /* LLVM raises an alignment to the preferred one, and a program may come to rely on that. */
        unsigned alignment = LLVMGetAlignment(alloca);
        unsigned preferred = LLVMPreferredAlignmentOfType(lowering->facts->types.layout, type);
        node = add_local(graph, size, preferred > alignment && preferred <= STACK_ALIGNMENT ? preferred : alignment);
        lowering->has_stack_memory = true;
    }
    define(lowering, alloca, scalar(lowering, type_of(lowering, alloca), node));
}

/* Buffers lie next to the canary if there is one. Otherwise the scalars come first, where their offsets are short. */
void lower_static_allocas(struct lowering *lowering) {
    bool buffers_come_first = lowering->attributes & ASKS_CANARY;
    ARRAY(LLVMValueRef) later = {0};
    for (LLVMValueRef at = LLVMGetFirstInstruction(lowering->blocks[0].source); at; at = LLVMGetNextInstruction(at)) {
        if (!is_static_alloca(at))
            continue;
        uint64_t count = LLVMConstIntGetZExtValue(LLVMGetOperand(at, 0));
        LLVMTypeKind kind = LLVMGetTypeKind(LLVMGetAllocatedType(at));
        if ((count != 1 || kind == LLVMArrayTypeKind || kind == LLVMStructTypeKind) == buffers_come_first)
            place_alloca(lowering, at, count);
        else
            PUSH(lowering->graph->arena, later, at);
    }
    for (uint32_t i = 0; i < later.count; i++)
        place_alloca(lowering, later.items[i], LLVMConstIntGetZExtValue(LLVMGetOperand(later.items[i], 0)));
}

struct value *lower_alloca(struct lowering *lowering, LLVMValueRef instruction) {
    if (is_static_alloca(instruction))
        return NULL;
    struct graph *graph = lowering->graph;
    uint64_t alignment = LLVMGetAlignment(instruction);
    uint64_t slack = alignment > STACK_ALIGNMENT ? alignment - STACK_ALIGNMENT : 0;
    node_id size = add_operation_with(graph, X86_IMUL, as_word(lowering, operand_of(lowering, instruction, 0), false),
                                      element_size(lowering, LLVMGetAllocatedType(instruction)));
    size = add_operation_with(graph, X86_ADD, size, slack + STACK_ALIGNMENT - 1);
    size = add_operation_with(graph, X86_AND, size, -(uint64_t)STACK_ALIGNMENT);
    node_id address = add_node(graph, (struct node){NODE_ALLOCATE, .in = {size}});
    if (slack)
        address = add_operation_with(graph, X86_AND, add_offset(graph, address, (int64_t)slack), -alignment);
    lowering->has_stack_memory = true;
    return scalar(lowering, type_of(lowering, instruction), address);
}

/* ---- Addresses ---- */

static node_id address_in_lane(struct lowering *lowering, LLVMValueRef user, unsigned lane) {
    struct graph *graph = lowering->graph;
    node_id address = lane_of(lowering, operand_of(lowering, user, 0), lane)->parts[0];
    LLVMTypeRef type = LLVMGetGEPSourceElementType(user);
    uint64_t offset = 0, constant;
    for (unsigned i = 1, count = (unsigned)LLVMGetNumOperands(user); i < count; i++) {
        node_id index = as_word(lowering, lane_of(lowering, operand_of(lowering, user, i), lane), true);
        bool is_constant = is_integer_constant(graph, index, &constant);
        LLVMTypeKind kind = LLVMGetTypeKind(type);
        if (i > 1 && kind == LLVMStructTypeKind) {
            offset += LLVMOffsetOfElement(lowering->facts->types.layout, type, (unsigned)constant);
            type = LLVMStructGetTypeAtIndex(type, (unsigned)constant);
            continue;
        }
        if (i > 1 && kind != LLVMArrayTypeKind && describe_type(&lowering->facts->types, type)->has_bit_lanes)
            give_up(lowering, "the address of a bit");
        type = i > 1 ? LLVMGetElementType(type) : type;
        if (!is_constant)
            address = add_index(graph, address, index, element_size(lowering, type));
        else if (constant)
            offset += constant * element_size(lowering, type);
    }
    return add_offset(graph, address, (int64_t)offset);
}

struct value *lower_address(struct lowering *lowering, LLVMValueRef user) {
    const struct type *type = type_of(lowering, user);
    if (!type->lane)
        return scalar(lowering, type, address_in_lane(lowering, user, 0));
    node_id lanes[PART_LIMIT];
    for (unsigned i = 0; i < type->lane_count; i++)
        lanes[i] = address_in_lane(lowering, user, i);
    return vector_of(lowering, type, lanes);
}

/* ---- Loads and stores. None touches a byte outside its value. ---- */

/* The largest piece of `size` bytes that one instruction moves. */
static unsigned first_piece(uint64_t size) {
    return size >= 16 ? 16 : 1U << (63 - __builtin_clzll(size));
}

static node_id load_piece(struct graph *graph, enum bank bank, unsigned size, node_id address, int64_t offset,
                          bool is_volatile) {
    node_id piece = add_load(graph, bank, size, address, offset);
    if (is_volatile)
        node_at(graph, piece)->kind = NODE_VOLATILE_LOAD;
    return piece;
}

static node_id load_part(struct graph *graph, struct part part, node_id address, bool is_volatile) {
    unsigned size = (part.bits + 7U) / 8, done = first_piece(size);
    node_id value = load_piece(graph, bank_of_part(part), done, address, part.offset, is_volatile);
    for (unsigned step; done < size; done += step) {
        step = first_piece(size - done);
        node_id piece = load_piece(graph, BANK_GENERAL, step, address, part.offset + done, is_volatile);
        value = part.kind == TYPE_X87
                    ? add_xmm_operation(graph, X86_PUNPCKLQDQ, value, add_move_to_bank(graph, BANK_XMM, piece))
                    : add_operation(graph, X86_OR, 8, value, add_operation_with(graph, X86_SHL, piece, 8 * done));
    }
    return value;
}

static void store_part(struct lowering *lowering, struct part part, node_id address, node_id value) {
    struct graph *graph = lowering->graph;
    if (part.kind == TYPE_X87) {
        const struct type *type =
            describe_type(&lowering->facts->types, LLVMX86FP80TypeInContext(lowering->facts->types.context));
        const struct value *bits = reinterpret(lowering, scalar(lowering, type, value), integer_type(lowering, 80));
        add_store(graph, 8, address, part.offset, value);
        add_store(graph, 2, address, part.offset + 8, bits->parts[1]);
        return;
    }
    if (part.bits % 8)
        value = add_extension(graph, value, part.bits, false);
    for (unsigned size = (part.bits + 7U) / 8, done = 0; done < size; done += first_piece(size - done))
        add_store(graph, first_piece(size - done), address, part.offset + done,
                  done ? add_operation_with(graph, X86_SHR, value, 8 * done) : value);
}

struct value *lower_load(struct lowering *lowering, LLVMValueRef instruction) {
    struct graph *graph = lowering->graph;
    const struct type *type = type_of(lowering, instruction);
    node_id address = operand_of(lowering, instruction, 0)->parts[0];
    if (node_at(graph, address)->kind == NODE_VARIABLE)
        return scalar(lowering, type,
                      add_node(graph, (struct node){NODE_GET, node_at(graph, address)->bank, .in = {address}}));
    bool is_atomic = LLVMGetOrdering(instruction), is_volatile = is_atomic || LLVMGetVolatile(instruction);
    if (is_atomic)
        check_atomic(lowering, instruction, type);
    struct value *value = new_value(lowering, type->has_bit_lanes ? integer_type(lowering, type->bits) : type);
    for (uint32_t i = 0; i < value->type->part_count; i++)
        value->parts[i] = load_part(graph, value->type->parts[i], address, is_volatile);
    return type->has_bit_lanes ? reinterpret(lowering, value, type) : value;
}

void lower_store(struct lowering *lowering, LLVMValueRef instruction) {
    const struct value *value = operand_of(lowering, instruction, 0);
    node_id address = operand_of(lowering, instruction, 1)->parts[0];
    if (node_at(lowering->graph, address)->kind == NODE_VARIABLE) {
        add_node(lowering->graph, (struct node){NODE_SET, .in = {address, value->parts[0]}});
        return;
    }
    LLVMAtomicOrdering ordering = LLVMGetOrdering(instruction);
    if (ordering)
        check_atomic(lowering, instruction, value->type);
    if (ordering == LLVMAtomicOrderingSequentiallyConsistent) {
        exchange(lowering, address, value);
        return;
    }
    if (value->type->has_bit_lanes)
        value = reinterpret(lowering, value, integer_type(lowering, value->type->bits));
    for (uint32_t i = 0; i < value->type->part_count; i++)
        store_part(lowering, value->type->parts[i], address, value->parts[i]);
}

/* ---- Blocks of memory ---- */

static void call_on_memory(struct lowering *lowering, const char *function, node_id to, node_id from, node_id size) {
    const struct type *word = integer_type(lowering, 64);
    const struct value *arguments[] = {scalar(lowering, word, to), scalar(lowering, word, from),
                                       scalar(lowering, word, size)};
    call_library(lowering, function, NULL, arguments, COUNT_OF(arguments));
}

void copy_memory(struct lowering *lowering, node_id to, node_id from, node_id size, const char *function) {
    struct graph *graph = lowering->graph;
    uint64_t total;
    if (!is_integer_constant(graph, size, &total) || total > INLINE_MEMORY_LIMIT) {
        call_on_memory(lowering, function, to, from, size);
        return;
    }
    node_id pieces[INLINE_MEMORY_LIMIT]; /* by offset */
    for (unsigned done = 0, step; done < total; done += step) {
        step = first_piece(total - done);
        pieces[done] = add_load(graph, step == 16 ? BANK_XMM : BANK_GENERAL, step, from, done);
    }
    for (unsigned done = 0; done < total; done += first_piece(total - done))
        add_store(graph, first_piece(total - done), to, done, pieces[done]);
}

void fill_memory(struct lowering *lowering, node_id to, node_id byte, node_id size) {
    struct graph *graph = lowering->graph;
    uint64_t total, pattern;
    if (!is_integer_constant(graph, size, &total) || total > INLINE_MEMORY_LIMIT ||
        !is_integer_constant(graph, byte, &pattern)) {
        call_on_memory(lowering, "memset", to, byte, size);
        return;
    }
    pattern *= UINT64_MAX / UINT8_MAX;
    node_id word = add_constant(graph, pattern), vector = add_xmm_constant(graph, pattern, pattern);
    for (unsigned done = 0; done < total; done += first_piece(total - done))
        add_store(graph, first_piece(total - done), to, done, total - done >= 16 ? vector : word);
}

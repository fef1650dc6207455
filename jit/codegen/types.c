#include "jit/codegen/types.h"

#include "jit/codegen/nodes.h"
#include "jit/compile/gates.h"

#include <string.h>

struct draft {
    struct type_table *table;
    struct type *type;
    struct part parts[PART_LIMIT];
};

static void add_part(struct draft *draft, struct part part) {
    if (draft->type->part_count == PART_LIMIT)
        decline(draft->table->arena, "a value that needs very many registers");
    draft->parts[draft->type->part_count++] = part;
}

static void describe_whole(struct draft *draft, enum type_kind kind, unsigned bits) {
    draft->type->kind = kind;
    draft->type->bits = bits;
    add_part(draft, (struct part){0, (uint8_t)bits, kind, false});
}

static void describe_integer(struct draft *draft, unsigned bits) {
    draft->type->kind = TYPE_INTEGER;
    draft->type->bits = bits;
    draft->type->is_passable = bits <= 64 || bits == 128;
    for (unsigned done = 0; done < bits; done += 64)
        add_part(draft, (struct part){done / 8, (uint8_t)(bits - done < 64 ? bits - done : 64), TYPE_INTEGER,
                                      bits == 128 && !done});
}

static void add_member(struct draft *draft, const struct type *member, uint64_t offset) {
    if (member->has_bit_lanes || offset > INT32_MAX)
        decline(draft->table->arena, "an aggregate of an unusual layout");
    draft->type->is_passable &= member->is_passable;
    for (uint32_t i = 0; i < member->part_count; i++) {
        struct part part = member->parts[i];
        part.offset += (uint32_t)offset;
        add_part(draft, part);
    }
}

static void describe_vector(struct draft *draft, LLVMTypeRef source) {
    struct type *type = draft->type;
    const struct type *lane = type->lane = describe_type(draft->table, LLVMGetElementType(source));
    type->lane_count = LLVMGetVectorSize(source);
    if (lane->bits > 64)
        decline(draft->table->arena, "a vector of wide lanes");
    unsigned bits = lane->bits * type->lane_count;
    type->has_bit_lanes = lane->bits < 8 || !is_power_of_two(lane->bits);
    if (is_packed_vector(lane->bits, type->lane_count)) {
        describe_whole(draft, TYPE_PACKED, bits);
        return;
    }
    type->kind = TYPE_SPLIT;
    type->bits = bits;
    type->is_passable = false;
    for (uint32_t i = 0; i < type->lane_count; i++)
        add_member(draft, lane, i * lane->bits / 8);
}

static void describe_array(struct draft *draft, LLVMTypeRef source) {
    const struct type *element = describe_type(draft->table, LLVMGetElementType(source));
    uint64_t stride = LLVMABISizeOfType(draft->table->layout, element->source);
    for (uint64_t i = 0; element->part_count && i < LLVMGetArrayLength2(source); i++)
        add_member(draft, element, i * stride);
}

static void describe_struct(struct draft *draft, LLVMTypeRef source) {
    if (!LLVMTypeIsSized(source))
        decline(draft->table->arena, "an opaque type");
    for (unsigned i = 0; i < LLVMCountStructElementTypes(source); i++) {
        const struct type *member = describe_type(draft->table, LLVMStructGetTypeAtIndex(source, i));
        add_member(draft, member, LLVMOffsetOfElement(draft->table->layout, source, i));
    }
}

static void describe(struct draft *draft, LLVMTypeRef source) {
    switch (LLVMGetTypeKind(source)) {
    case LLVMVoidTypeKind:
        break;
    case LLVMIntegerTypeKind:
        describe_integer(draft, LLVMGetIntTypeWidth(source));
        break;
    case LLVMPointerTypeKind:
        if (LLVMGetPointerAddressSpace(source))
            decline(draft->table->arena, "an address space");
        describe_integer(draft, 64);
        break;
    case LLVMFloatTypeKind:
        describe_whole(draft, TYPE_FLOAT, 32);
        break;
    case LLVMDoubleTypeKind:
        describe_whole(draft, TYPE_DOUBLE, 64);
        break;
    case LLVMX86_FP80TypeKind:
        describe_whole(draft, TYPE_X87, 80);
        break;
    case LLVMFP128TypeKind:
        describe_whole(draft, TYPE_QUAD, 128);
        break;
    case LLVMVectorTypeKind:
        describe_vector(draft, source);
        break;
    case LLVMArrayTypeKind:
        describe_array(draft, source);
        break;
    case LLVMStructTypeKind:
        describe_struct(draft, source);
        break;
    default:
        decline(draft->table->arena, "an unknown type");
    }
}

const struct type *describe_type(struct type_table *table, LLVMTypeRef source) {
    struct type *type = pointer_map_find(&table->types, source);
    if (type)
        return type;
    struct draft draft = {table, .type = &(struct type){source, TYPE_AGGREGATE, .is_passable = true}};
    describe(&draft, source);
    size_t parts_size = draft.type->part_count * sizeof *draft.parts;
    type = arena_allocate(table->arena, sizeof *type + parts_size);
    *type = *draft.type;
    memcpy(type->parts, draft.parts, parts_size);
    pointer_map_add(table->arena, &table->types, source, type);
    return type;
}

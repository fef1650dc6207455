/* A draft's symbols. Two globals of the IR can be one symbol, so they are found by name. */
#include "jit/object/draft.h"

#include "aotc/ir/ir.h"
#include "base/hash.h"

#include <string.h>

static uint32_t add_symbol(struct draft *draft, const char *name, Elf64_Sym symbol) {
    struct symbol_facts facts = {.hash = hash_bytes(0, name, strlen(name))};
    buffer_append(&draft->facts, &facts, sizeof facts);
    uint32_t index = elf_add_symbol(&draft->elf, name, symbol);
    return draft->facts.failed || elf_has_failed(&draft->elf) ? 0 : index;
}

static uint32_t find_or_add(struct draft *draft, const char *prefix, const char *name, Elf64_Sym symbol) {
    name = compilation_keep(draft->job, prefix, name, strlen(name));
    uint32_t index = name_map_find(&draft->symbols, name, strlen(name));
    if (index == NAME_ABSENT && (index = add_symbol(draft, name, symbol)))
        name_map_add(&draft->symbols, name, strlen(name), index);
    return draft->symbols.failed || draft->job->out_of_memory ? 0 : index;
}

uint32_t symbol_named(struct draft *draft, const char *name) {
    return find_or_add(draft, "", name, (Elf64_Sym){.st_info = ELF64_ST_INFO(STB_GLOBAL, STT_NOTYPE)});
}

uint32_t symbol_for(struct draft *draft, LLVMValueRef global) {
    static const uint8_t visibilities[] = {[LLVMDefaultVisibility] = STV_DEFAULT,
                                           [LLVMHiddenVisibility] = STV_HIDDEN,
                                           [LLVMProtectedVisibility] = STV_PROTECTED};
    unsigned binding = LLVMGetLinkage(global) == LLVMExternalWeakLinkage ? STB_WEAK : STB_GLOBAL;
    unsigned type = !is_emitted(global) ? STT_NOTYPE : LLVMIsAFunction(global) ? STT_FUNC : STT_OBJECT;
    Elf64_Sym symbol = {.st_info = ELF64_ST_INFO(is_local(global) ? STB_LOCAL : binding, type),
                        .st_other = visibilities[LLVMGetVisibility(global)]};
    return find_or_add(draft, assembly_prefix(global), name_of(global), symbol);
}

uint32_t add_local_symbol(struct draft *draft, const char *name, uint32_t section, uint64_t size) {
    return add_symbol(draft, name,
                      (Elf64_Sym){.st_info = ELF64_ST_INFO(STB_LOCAL, *name ? STT_FUNC : STT_SECTION),
                                  .st_shndx = (uint16_t)section,
                                  .st_size = size});
}

void define_symbol(struct draft *draft, uint32_t symbol, uint32_t section, uint64_t offset, uint64_t size) {
    Elf64_Sym *entry = elf_symbol(&draft->elf, symbol);
    *entry = (Elf64_Sym){entry->st_name, entry->st_info, entry->st_other, (uint16_t)section, offset, size};
}

uint64_t hash_section(const struct draft *draft, uint32_t index) {
    const struct elf_section *section = elf_section(&draft->elf, index);
    uint64_t hash = hash_bytes(section->header.sh_size, section->bytes.bytes, section->bytes.size);
    FOR_EACH (const Elf64_Rela, relocation, &section->relocations) {
        hash = hash_word(hash_word(hash, relocation->r_offset), (uint64_t)relocation->r_addend);
        hash = hash_word(hash, facts_of(draft, ELF64_R_SYM(relocation->r_info))->hash);
    }
    return hash;
}

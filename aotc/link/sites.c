/*
 * A unit lists relocations as the compiler made them, but linkers relax code: a displacement may become an immediate,
 * or shift within its instruction. The type says which relaxations are possible and the final bytes say which one was
 * made. See the x86-64 psABI's "Linker Optimization" appendix, and "ELF Handling For Thread-Local Storage".
 */
#include "aotc/link/sites.h"

#include "format/relocation.h"
#include "format/table.h"

#include <string.h>

enum { NO_DISPLACEMENT = 100, CANNOT_MOVE = 101 };

/* `offset` may lie before the body or after it. */
static bool has_bytes(const uint8_t *code, uint32_t size, int64_t offset, const char *bytes) {
    size_t count = strlen(bytes);
    return offset >= 0 && (uint64_t)offset + count <= size && !memcmp(code + offset, bytes, count);
}

static bool is_rip_relative(const uint8_t *field) {
    return (field[-1] & 0xc7) == 0x05;
}

/* `jmp *f@GOTPCREL(%rip)` becomes `jmp f; nop`, and so may a call. */
static bool is_branch_then_nop(const uint8_t *field) {
    return (field[-2] == 0xe8 || field[-2] == 0xe9) && field[3] == 0x90;
}

static int after_got_relaxation(const uint8_t *field) {
    if (is_branch_then_nop(field))
        return -1;
    bool immediate = (field[-2] == 0xc7 || field[-2] == 0xf7 || field[-2] == 0x81) && field[-1] >= 0xc0;
    return immediate ? NO_DISPLACEMENT : 0;
}

static bool is_intact_tls(const uint8_t *code, uint32_t size, uint32_t offset) {
    return has_bytes(code, size, (int64_t)offset - 3, "\x48\x8d\x3d");
}

/* How far from the relocation's field the displacement now lies. */
static int displacement_shift(const uint8_t *code, uint32_t size, struct unit_site site) {
    const uint8_t *field = code + site.offset;
    const struct relocation_type *how = relocation_type(site.type);
    if (how->mobility != IS_SITE)
        return CANNOT_MOVE;
    if (!how->is_relaxable)
        return 0;
    switch (how->kind) {
    case RELOC_GOT_SLOT:
        return site.offset < 2 ? CANNOT_MOVE : after_got_relaxation(field);
    case RELOC_TLS_IE:
    case RELOC_TLS_DESC:
        return site.offset < 1 ? CANNOT_MOVE : is_rip_relative(field) ? 0 : NO_DISPLACEMENT;
    case RELOC_TLS_GD:
        if (is_intact_tls(code, size, site.offset))
            return 0;
        /* Initial-exec adds the offset from the GOT; local-exec has it as a constant. */
        return has_bytes(code, size, site.offset + 5, "\x48\x03\x05") ? TLS_CALL_DISTANCE : NO_DISPLACEMENT;
    case RELOC_TLS_LD:
        return is_intact_tls(code, size, site.offset) ? 0 : NO_DISPLACEMENT;
    default:
        return CANNOT_MOVE;
    }
}

/* Returns the shift of the call's displacement, which binding undoes. */
static int bind(struct body_part code, struct unit_site site, int shift, const struct call_binder *binder) {
    uint8_t *field = code.bytes + site.offset;
    if (site.to_labels || site.offset < 2 || shift > 0 || (!shift && !is_unbound_call(field)))
        return shift;
    uint64_t address = code.address + site.offset;
    uint64_t target = address + (uint64_t)((int64_t)shift + 4 + (int32_t)load32(field + shift));
    uint64_t cell = binder->cell_for(binder->context, target);
    if (!cell)
        return shift;
    field[-1] = field[shift - 1];
    bind_call(field, address, cell);
    return 0;
}

bool find_sites(const struct unit_method *method, struct body_part code, const struct call_binder *binder,
                struct buffer *out) {
    out->size = 0;
    uint32_t previous = 0, tls_end = 0;
    bool tls_relaxed = false;
    for (uint32_t i = 0; i < method->site_count; i++) {
        struct unit_site site = method->sites[i];
        bool tls_call = site.offset < tls_end;
        tls_end = 0;
        if (tls_call && tls_relaxed)
            continue;
        if (site.type == R_X86_64_TLSGD || site.type == R_X86_64_TLSLD) {
            tls_end = site.offset + TLS_CALL_DISTANCE + 1;
            tls_relaxed = !is_intact_tls(code.bytes, method->size, site.offset);
        }
        int shift = displacement_shift(code.bytes, method->size, site);
        if (shift == CANNOT_MOVE)
            return false;
        if (shift == NO_DISPLACEMENT)
            continue;
        if (!tls_call)
            shift = bind(code, site, shift, binder);
        uint8_t bytes[VARINT_MAX_SIZE];
        uint32_t offset = site.offset + (uint32_t)shift;
        buffer_append(out, bytes, (size_t)(put_site(bytes, previous, offset, site.to_labels) - bytes));
        previous = offset;
    }
    return true;
}

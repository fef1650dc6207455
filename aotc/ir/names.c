/*
 * IR allows any name, but LLVM's assembler cannot read back some that its printer writes, such as `1`, `$f` or `a"b`.
 * Those cross the assembly as hexadecimal, and the object gets the originals.
 */
#include "aotc/compilation.h"
#include "aotc/ir/ir.h"
#include "base/strings.h"

#include <ctype.h>
#include <llvm-c/Comdat.h>
#include <stdio.h>
#include <stdlib.h>

int name_the_unnamed(struct compilation *job) {
    unsigned count = 0;
    FOR_EACH_GLOBAL (global, job->module) {
        char name[32];
        if (!*name_of(global))
            LLVMSetValueName2(global, name, (size_t)snprintf(name, sizeof name, "__unnamed_%u", ++count));
    }
    return 0;
}

static bool is_odd(LLVMValueRef global) {
    const char *name = name_of(global);
    /* Any other such name may be meant for a label in assembly. */
    if (starts_with(name, ".L") && !is_local(global) && !LLVMIsDeclaration(global))
        return true;
    if (isdigit((unsigned char)name[0]) || name[0] == '$' || is_one_of(name, ENCODED_PREFIX "* " BODY_PREFIX "*") ||
        (name[0] == '.' && (!name[1] || isdigit((unsigned char)name[1]))))
        return true;
    for (; *name; name++)
        if ((unsigned char)*name < ' ' || *name == '"' || *name == '\\' || *name == '@')
            return true;
    return false;
}

/* The C API cannot rename a COMDAT group or read its name, but a group with an odd name is named after a member. */
static void rename_group(struct compilation *job, LLVMValueRef global, const char *encoded, struct name_map *indexes,
                         struct buffer *groups) {
    LLVMComdatRef from = LLVMIsAGlobalObject(global) ? LLVMGetComdat(global) : NULL;
    if (!from || from != LLVMGetOrInsertComdat(job->module, name_of(global)))
        return;
    LLVMComdatRef to = LLVMGetOrInsertComdat(job->module, encoded),
                  *key = compilation_allocate(job, sizeof(LLVMComdatRef));
    LLVMSetComdatSelectionKind(to, LLVMGetComdatSelectionKind(from));
    uint32_t index = (uint32_t)BUFFER_COUNT(groups, LLVMComdatRef);
    buffer_append(groups, &to, sizeof(LLVMComdatRef));
    if (key && !groups->failed) {
        *key = from;
        name_map_add(indexes, (const char *)key, sizeof(LLVMComdatRef), index);
    }
}

int encode_odd_names(struct compilation *job) {
    struct buffer encoded = {0}, groups = {0};
    struct name_map indexes = {0};
    FOR_EACH_GLOBAL (global, job->module) {
        if (!is_odd(global))
            continue;
        encoded.size = 0;
        buffer_printf(&encoded, ENCODED_PREFIX);
        for (const char *at = name_of(global); *at; at++)
            buffer_printf(&encoded, "%02x", (unsigned char)*at);
        if (encoded.failed)
            break;
        rename_group(job, global, (const char *)encoded.bytes, &indexes, &groups);
        LLVMSetValueName2(global, (const char *)encoded.bytes, encoded.size);
    }
    if (indexes.count) {
        FOR_EACH_GLOBAL (global, job->module) {
            LLVMComdatRef group = LLVMIsAGlobalObject(global) ? LLVMGetComdat(global) : NULL;
            uint32_t index = name_map_find(&indexes, (const char *)&group, sizeof(LLVMComdatRef));
            if (index != NAME_ABSENT)
                LLVMSetComdat(global, BUFFER_ITEMS(&groups, LLVMComdatRef)[index]);
        }
    }
    job->out_of_memory |= encoded.failed || groups.failed || indexes.failed;
    buffer_free(&encoded);
    buffer_free(&groups);
    name_map_free(&indexes);
    return 0;
}

void decode_odd_name(const char *name, struct buffer *out) {
    for (name += strlen(ENCODED_PREFIX); name[0] && name[1]; name += 2) {
        uint8_t byte = (uint8_t)strtoul((char[]){name[0], name[1], 0}, NULL, 16);
        buffer_append(out, &byte, 1);
    }
    buffer_extend(out, 1);
}

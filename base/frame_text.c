#include "base/frame_text.h"

#include "base/bytes.h"

#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>

enum { HEX_SIZE = sizeof "0x" + 16 };

struct line {
    struct iovec parts[10];
    int count;
    size_t size;
    char offset[HEX_SIZE], address[HEX_SIZE];
};

static void add(struct line *line, const char *text) {
    line->parts[line->count++] = (struct iovec){(void *)text, strlen(text)};
    line->size += strlen(text);
}

static const char *hex(char room[HEX_SIZE], uintptr_t number) {
    char *at = room + HEX_SIZE;
    *--at = 0;
    do
        *--at = "0123456789abcdef"[number % 16];
    while (number /= 16);
    *--at = 'x';
    *--at = '0';
    return at;
}

/* glibc writes the two forms apart, and they differ a little. */
static void compose(struct line *line, struct frame_name frame, bool for_descriptor) {
    line->size = line->count = 0;
    uintptr_t offset = frame.address - frame.base;
    if (frame.file && *frame.file) {
        add(line, frame.file);
        if (frame.symbol || frame.base) {
            add(line, "(");
            add(line, frame.symbol ? frame.symbol : "");
            add(line, "+");
            add(line, offset || for_descriptor ? hex(line->offset, offset) : "0");
            add(line, for_descriptor ? ")" : ") ");
        } else if (!for_descriptor) {
            add(line, "() ");
        }
    }
    add(line, "[");
    add(line, frame.address || for_descriptor ? hex(line->address, frame.address) : "(nil)");
    add(line, for_descriptor ? "]\n" : "]");
}

char **frames_to_strings(void *const *addresses, int count, frame_namer *name) {
    struct frame_name frames[count > 0 ? count : 1];
    struct line line;
    size_t size = 0;
    for (int i = 0; i < count; i++) {
        compose(&line, frames[i] = name(addresses[i]), false);
        size += sizeof(char *) + line.size + 1;
    }
    /* Under `thaw run`, Thaw's own malloc() may not be the program's, but the one that libc calls is. */
    char **strings = reallocarray(NULL, size ? size : 1, 1);
    char *text = strings && count > 0 ? (char *)(strings + count) : NULL;
    for (int i = 0; text && i < count; i++) {
        compose(&line, frames[i], false);
        strings[i] = text;
        for (int j = 0; j < line.count; j++)
            text = (char *)memcpy(text, line.parts[j].iov_base, line.parts[j].iov_len) + line.parts[j].iov_len;
        *text++ = 0;
    }
    return strings;
}

void frames_write(void *const *addresses, int count, frame_namer *name, int descriptor) {
    for (int i = 0; i < count; i++) {
        struct line line;
        compose(&line, name(addresses[i]), true);
        if (writev(descriptor, line.parts, line.count) < 0)
            continue; /* glibc goes on too */
    }
}

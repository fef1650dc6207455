/* A request to compile a whole module, as the helper understands it. */
#ifndef THAW_JIT_HELPER_REQUEST_H
#define THAW_JIT_HELPER_REQUEST_H

#include "aotc/compile.h"
#include "base/command.h"
#include "jit/protocol/messages.h"

/* Starts as {0}. */
struct compile_request {
    struct buffer inputs; /* of struct compile_input; at least one */
    uint32_t flags;
    struct compile_options options;
    const char *folder, *language; /* the language is the value of -x, or NULL */
    struct buffer clang_flags;     /* of const char *, ending in NULL */
    struct command cpu_flags;      /* owns those of them that stand for the CPU */
    bool includes_files;           /* set by the compile, if the input reads other files */
    bool fell_back;                /* likewise, if the code generator declined it */
};

static inline struct compile_input *first_input(const struct compile_request *request) {
    return BUFFER_ITEMS(&request->inputs, struct compile_input);
}

/* Borrows the text and the payload. Free the request also after a failure. */
int request_read(const struct message_header *header, const struct buffer *text, const struct buffer *payload,
                 struct compile_request *request);
void request_free(struct compile_request *request);

#endif

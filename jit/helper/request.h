/* A request to compile a whole module, as the helper understands it. */
#ifndef THAW_JIT_HELPER_REQUEST_H
#define THAW_JIT_HELPER_REQUEST_H

#include "aotc/compile.h"
#include "jit/protocol/messages.h"

/* Starts as {0}. */
struct compile_request {
    struct compile_input input;
    uint32_t flags;
    struct compile_options options;
    const char *folder, *language; /* the language is the value of -x, or NULL */
    struct buffer clang_flags;     /* of const char *, ending in NULL */
    char *march;
    bool includes_files; /* set by the compile, if the input reads other files */
    bool fell_back;      /* likewise, if the code generator declined it */
};

/* Borrows the text and the payload. Free the request also after a failure. */
int request_read(const struct message_header *header, const struct buffer *text, const struct buffer *payload,
                 struct compile_request *request);
void request_free(struct compile_request *request);

#endif

#include "aotc/compilation.h"

#include "aotc/embed/snapshot.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CHUNK_SIZE = 8 << 10 };

struct chunk {
    struct chunk *previous;
    size_t used, size;
    alignas(void *) uint8_t bytes[];
};

void *compilation_allocate(struct compilation *job, size_t size) {
    size = align_up(size, alignof(void *));
    struct chunk *chunk = job->chunks;
    if (!chunk || size > chunk->size - chunk->used) {
        size_t room = size > CHUNK_SIZE ? size : CHUNK_SIZE;
        chunk = malloc(sizeof *chunk + room);
        if (!chunk) {
            job->out_of_memory = true;
            return NULL;
        }
        *chunk = (struct chunk){.previous = job->chunks, .size = room};
        job->chunks = chunk;
    }
    chunk->used += size;
    return memset(chunk->bytes + chunk->used - size, 0, size);
}

const char *compilation_keep(struct compilation *job, const char *prefix, const char *text, size_t length) {
    char *copy = compilation_allocate(job, strlen(prefix) + length + 1);
    if (!copy)
        return "";
    memcpy(stpcpy(copy, prefix), text, length);
    return copy;
}

const char *compilation_format(struct compilation *job, const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0) {
        job->out_of_memory = true;
        return "";
    }
    const char *kept = compilation_keep(job, "", text, (size_t)length);
    free(text);
    return kept;
}

bool compilation_lacks_memory(const struct compilation *job) {
    return job->out_of_memory || job->errors.failed || job->methods.failed || job->variables.failed ||
           job->symbols.failed || job->symbol_indexes.failed || job->sites.failed || job->inlined.failed ||
           job->fingerprints.failed || job->imports.failed || statics_lack_memory(job->statics);
}

const char *compilation_take_errors(struct compilation *job) {
    if (job->errors.failed)
        return "out of memory";
    size_t length = job->errors.size;
    job->errors.size = 0;
    return length ? compilation_keep(job, "", (const char *)job->errors.bytes, length) : NULL;
}

void compilation_free(struct compilation *job) {
    inlining_free(job);
    statics_free(job->statics);
    numbering_free(job->numbering);
    origins_free(job->origins);
    snapshot_free(job);
    if (job->module)
        LLVMDisposeModule(job->module);
    if (job->context)
        LLVMContextDispose(job->context);
    struct buffer *buffers[] = {&job->errors,  &job->methods,      &job->variables,     &job->symbols, &job->sites,
                                &job->inlined, &job->fingerprints, &job->noted_statics, &job->imports};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_free(buffers[i]);
    name_map_free(&job->symbol_indexes);
    while (job->chunks) {
        struct chunk *chunk = job->chunks;
        job->chunks = chunk->previous;
        free(chunk);
    }
}

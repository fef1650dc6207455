/* What the query engine needs from a JIT. Each function ends the process on failure. */
#ifndef BENCH_ENGINE_H
#define BENCH_ENGINE_H

#include <stddef.h>
#include <stdint.h>

typedef int64_t query_function(const int64_t *rows, int64_t count);

struct query {
    query_function *run;
    void *handle;
};

/* The host's function that queries call. */
int64_t engine_weigh(int64_t value);

void jit_start(unsigned level);
struct query jit_compile(const char *code, size_t size, const char *name);
void jit_drop(struct query query);

#endif

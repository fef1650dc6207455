/*
 * Times compiles of one query at -O0, on whichever JIT it is linked with.
 *
 *   warm_compiles FILE COUNT ANSWER
 */
#include "engine.h"
#include "probe.h"

enum { ROWS = 32, CODE_CAPACITY = 1 << 20, WARM_UP = 5 };

int64_t engine_weigh(int64_t value) {
    return value % 1009;
}

int main(int argc, char **argv) {
    static char code[CODE_CAPACITY];
    if (argc != 4)
        errx(2, "usage: %s FILE COUNT ANSWER", argv[0]);
    FILE *file = fopen(argv[1], "rb");
    size_t count = strtoul(argv[2], NULL, 10);
    double *times = calloc(count + WARM_UP, sizeof *times);
    if (!file || !times)
        err(1, "%s", argv[1]);
    size_t size = fread(code, 1, sizeof code, file);
    fclose(file);
    int64_t rows[ROWS];
    for (int64_t i = 0; i < ROWS; i++)
        rows[i] = i * i;
    jit_start(0);
    for (size_t i = 0; i < count + WARM_UP; i++) {
        double start = seconds();
        struct query query = jit_compile(code, size, "query");
        int64_t answer = query.run(rows, ROWS);
        times[i] = seconds() - start;
        if (answer != strtoll(argv[3], NULL, 10))
            errx(1, "the query gave a wrong answer");
        jit_drop(query);
    }
    printf("milliseconds %f\n", percentile(times + WARM_UP, count, 50) * 1e3);
    free(times);
    return 0;
}

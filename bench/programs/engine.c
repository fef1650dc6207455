/*
 * A query engine that compiles each query, on whichever JIT it is linked with.
 *
 *   live N [OBJECT]        keeps N queries, or N loads of a precompiled query 0
 *   cycles N               compiles, runs and drops N queries
 *   time-O0 N, time-O2 N   times N compiles
 *   print N                prints query N's IR
 */
#include "engine.h"
#include "probe.h"

#include <linux/kcmp.h>
#include <stdbool.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { ROWS = 32, CODE_CAPACITY = 16384, WARM_UP = 5, IDLE_SECONDS = 5 };

static const char query_text[] = "declare i64 @engine_weigh(i64)\n"
                                 "define i64 @query%ld(ptr %%rows, i64 %%count) {\n"
                                 "entry:\n"
                                 "  %%none = icmp sle i64 %%count, 0\n"
                                 "  br i1 %%none, label %%done, label %%row\n"
                                 "row:\n"
                                 "  %%i = phi i64 [0, %%entry], [%%next, %%step]\n"
                                 "  %%sum = phi i64 [0, %%entry], [%%total, %%step]\n"
                                 "  %%key.at = getelementptr [2 x i64], ptr %%rows, i64 %%i, i64 0\n"
                                 "  %%value.at = getelementptr [2 x i64], ptr %%rows, i64 %%i, i64 1\n"
                                 "  %%key = load i64, ptr %%key.at\n"
                                 "  %%above = icmp sgt i64 %%key, %ld\n"
                                 "  br i1 %%above, label %%filter, label %%step\n"
                                 "filter:\n"
                                 "  %%value = load i64, ptr %%value.at\n"
                                 "  %%rest = srem i64 %%value, %ld\n"
                                 "  %%wanted = icmp ne i64 %%rest, 0\n"
                                 "  br i1 %%wanted, label %%match, label %%step\n"
                                 "match:\n"
                                 "  %%scaled = mul i64 %%value, %ld\n"
                                 "  %%mixed = xor i64 %%scaled, %%key\n"
                                 "  %%weight = call i64 @engine_weigh(i64 %%mixed)\n"
                                 "  %%larger = icmp sgt i64 %%weight, %%rest\n"
                                 "  %%chosen = select i1 %%larger, i64 %%weight, i64 %%rest\n"
                                 "  %%added = add i64 %%sum, %%chosen\n"
                                 "  br label %%step\n"
                                 "step:\n"
                                 "  %%total = phi i64 [%%sum, %%row], [%%sum, %%filter], [%%added, %%match]\n"
                                 "  %%next = add i64 %%i, 1\n"
                                 "  %%more = icmp slt i64 %%next, %%count\n"
                                 "  br i1 %%more, label %%row, label %%done\n"
                                 "done:\n"
                                 "  %%result = phi i64 [0, %%entry], [%%total, %%step]\n"
                                 "  ret i64 %%result\n"
                                 "}\n";

static char code[CODE_CAPACITY];
static size_t code_size;

int64_t engine_weigh(int64_t value) {
    return value % 1009;
}

static void generate(long number) {
    code_size = (size_t)snprintf(code, sizeof code, query_text, number, number % 20, 3 + number % 97, 1001 + number);
}

static void check(struct query query, long number) {
    int64_t rows[ROWS][2], expected = 0;
    for (int64_t key = 0; key < ROWS; key++) {
        int64_t value = 7 * key * key + 1, rest = value % (3 + number % 97);
        int64_t weight = engine_weigh(value * (1001 + number) ^ key);
        rows[key][0] = key, rows[key][1] = value;
        if (key > number % 20 && rest != 0)
            expected += weight > rest ? weight : rest;
    }
    if (query.run(rows[0], ROWS) != expected)
        errx(1, "query %ld gave a wrong answer", number);
}

static struct query load(long number) {
    char name[32];
    snprintf(name, sizeof name, "query%ld", number);
    struct query query = jit_compile(code, code_size, name);
    check(query, number);
    return query;
}

static long descendants_kib(long pid, const char *label) {
    char text[256];
    snprintf(text, sizeof text, "/proc/%ld/task/%ld/children", pid, pid);
    FILE *file = fopen(text, "r");
    if (!file)
        return 0;
    long kib = 0;
    while (fscanf(file, "%255s", text) == 1) {
        long child = strtol(text, NULL, 10);
        /* The helper's keeper shares the engine's memory, which must not count twice. */
        bool has_own_memory = syscall(SYS_kcmp, getpid(), child, KCMP_VM, 0, 0) != 0;
        kib += (has_own_memory ? memory_kib(child, label) : 0) + descendants_kib(child, label);
    }
    fclose(file);
    return kib;
}

static long whole_pss_kib(void) {
    return memory_kib(getpid(), "Pss:") + descendants_kib(getpid(), "Pss:");
}

static void keep_live(long count, const char *object) {
    if (object) {
        FILE *file = fopen(object, "rb");
        if (!file)
            err(1, "%s", object);
        code_size = fread(code, 1, sizeof code, file);
        fclose(file);
    }
    long warm = count / 10, kib = 0, mappings = 0;
    jit_start(2);
    for (long i = 0; i < count; i++) {
        if (i == warm)
            kib = anonymous_kib(getpid()), mappings = mapping_count();
        if (!object)
            generate(i);
        load(object ? 0 : i);
    }
    printf("bytes %f\n", (double)(anonymous_kib(getpid()) - kib) * 1024 / (double)(count - warm));
    printf("mappings %ld\n", mapping_count() - mappings);
    printf("busy %ld\n", whole_pss_kib());
    sleep(object ? 0 : IDLE_SECONDS);
    printf("idle %ld\n", whole_pss_kib());
}

static void cycle(long count) {
    long host = 0, helper_peaks[2] = {0, 0};
    jit_start(0);
    for (long i = 0; i < count; i++) {
        if (i == count / 10)
            host = anonymous_kib(getpid());
        generate(i);
        jit_drop(load(i));
        long helper = i % 100 ? 0 : descendants_kib(getpid(), "Anonymous:"), *peak = &helper_peaks[i >= count / 2];
        *peak = helper > *peak ? helper : *peak;
    }
    if (!helper_peaks[0])
        errx(1, "found no helper");
    printf("host %ld\nhelper %ld\n", anonymous_kib(getpid()) - host, helper_peaks[1] - helper_peaks[0]);
}

static void time_compiles(long count, unsigned level) {
    double *times = calloc((size_t)count + WARM_UP, sizeof *times);
    if (!times)
        err(1, "calloc");
    jit_start(level);
    for (long i = 0; i < count + WARM_UP; i++) {
        generate(i);
        double start = seconds();
        load(i);
        times[i] = seconds() - start;
    }
    printf("milliseconds %f\n", percentile(times + WARM_UP, (size_t)count, 50) * 1e3);
    free(times);
}

int main(int argc, char **argv) {
    const char *verb = argc > 2 ? argv[1] : "";
    long count = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    /* A helper that detaches itself then stays a child, and can be found. */
    prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0);
    if (strcmp(verb, "live") == 0)
        keep_live(count, argv[3]);
    else if (strcmp(verb, "cycles") == 0)
        cycle(count);
    else if (strcmp(verb, "time-O0") == 0 || strcmp(verb, "time-O2") == 0)
        time_compiles(count, strcmp(verb, "time-O0") == 0 ? 0 : 2);
    else if (strcmp(verb, "print") == 0)
        generate(count), fputs(code, stdout);
    else
        errx(2, "usage: %s live|cycles|time-O0|time-O2|print N", argv[0]);
    return 0;
}

/*
 * scripts/demo gives this file to the JIT, beside a precompiled SQLite. It queries a database, has the code evicted,
 * and queries again. It declares the little that it uses, so that it compiles with no include path.
 */
#include <err.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct sqlite3 sqlite3;
int sqlite3_open(const char *path, sqlite3 **out);
int sqlite3_exec(sqlite3 *, const char *sql, int (*on_row)(void *, int, char **, char **), void *, char **error);
int thaw_trim(void);
int64_t thaw_statistic(const char *name);

static char answer[32];

static int keep_answer(void *unused, int count, char **values, char **names) {
    (void)unused, (void)count, (void)names;
    snprintf(answer, sizeof answer, "%s", values[0]);
    return 0;
}

static void run(sqlite3 *database, const char *sql) {
    char *error;
    if (sqlite3_exec(database, sql, keep_answer, NULL, &error) != 0)
        errx(1, "%s", error);
}

/* What the kernel says, and not what Thaw does. Code is executable memory that no file backs. */
static void report(const char *moment) {
    FILE *smaps = fopen("/proc/self/smaps", "r");
    if (!smaps)
        err(1, "/proc/self/smaps");
    long code = 0, all = 0;
    char line[512];
    for (int is_code = 0; fgets(line, sizeof line, smaps);) {
        if (strstr(line, " 00:00 0") || strchr(line, '/'))
            is_code = strstr(line, " r-xp 00000000 00:00 0") != NULL;
        if (strncmp(line, "Anonymous:", strlen("Anonymous:")) == 0) {
            long kib = strtol(strchr(line, ':') + 1, NULL, 10);
            all += kib;
            code += is_code ? kib : 0;
        }
    }
    fclose(smaps);
    printf("%-18s %6ld KiB %8ld KiB %11ld KiB %9ld   %s\n", moment, code, (long)thaw_statistic("stored_bytes") / 1024,
           all, (long)thaw_statistic("page_ins"), answer);
    answer[0] = '\0';
}

int main(void) {
    static const char query[] = "SELECT sum(n) FROM numbers WHERE n % 7 = 0";
    sqlite3 *database;
    if (sqlite3_open(":memory:", &database) != 0)
        errx(1, "cannot open a database");
    run(database, "CREATE TABLE numbers AS "
                  "WITH RECURSIVE up(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up LIMIT 1000) SELECT n FROM up");
    printf("%-18s %10s %12s %15s %9s   %s\n", "", "code", "compressed", "private memory", "page-ins", "answer");
    run(database, query);
    report("after a query");
    thaw_trim();
    report("after thaw_trim()");
    run(database, query);
    report("the query again");
    return 0;
}

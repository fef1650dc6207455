/* A host that imposes the restrictions named by its arguments in mid-run, with one thread blocked and others paging. */
#include "restrict.h"

static sem_t parked, released;

static void park(void *unused) {
    (void)unused;
    sem_post(&parked);
    await(&released);
}

static void *sleeper(void *unused) {
    under(0, park, NULL);
    return unused;
}

int main(int argc, char **argv) {
    struct churners churners;
    sem_init(&parked, 0, 0);
    sem_init(&released, 0, 0);
    pthread_t thread = start_thread(sleeper, 0);
    await(&parked);
    exercise(0, CHURN_COUNT / 2);
    start_churners(&churners);
    for (int i = 1; i < argc; i++)
        impose(argv[i]);
    exercise_all();
    stop_churners(&churners);
    exercise_all();
    sem_post(&released);
    join(thread);
    exercise_all();
    report_success();
    return 0;
}

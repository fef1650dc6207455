/* A version for test_churn.c. f(x) is x + 42 for as long as all of its module is there. */
void dawdle(void);
int imported(int x);
extern _Atomic long constructed, destructed;

int (*previous)(int);
int (*keeps_its_module)(int) = imported;
void *cell;

static volatile int from_data;
static _Thread_local volatile int from_thread = 10;
static const char *volatile from_constants = "\2";

__attribute__((constructor)) static void start(void) {
    from_data = 30;
    constructed++;
}

__attribute__((destructor)) static void stop(void) {
    from_data = 0;
    destructed++;
}

__attribute__((noinline)) static int add(int x) {
    return x + from_data + from_thread + from_constants[0];
}

int f(int x) {
    dawdle();
    return previous ? previous(x) : add(x);
}

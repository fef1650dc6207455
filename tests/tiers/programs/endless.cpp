// Lets a loop run in optimised code until step() is replaced, which is the only thing that ends it. The argument names
// the kind of loop. Prints "ok".
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <pthread.h>
#include <thaw/thaw.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : (std::printf("line %d\n", __LINE__), std::exit(1)))
#define CALLED __attribute__((noinline))

// These may be in another file. Until it is replaced, step() returns 1 and never throws.
extern "C" int step(int);
extern "C" int (*volatile step_pointer)(int);
#ifdef ONE_FILE
int step(int value) {
    return value > -5;
}
int (*volatile step_pointer)(int) = step;
#endif

static volatile long turns_left;
static volatile int input;
static int destroyed;

static bool goes_on() {
    turns_left = turns_left - 1;
    return turns_left > 0;
}

CALLED static void direct() {
    while (goes_on() && step(input) == 1) {
    }
}

CALLED static void indirect() {
    while (goes_on() && step_pointer(input) == 1) {
    }
}

static int relay(int value) {
    return step(value) + 1;
}

static void inner() {
    while (goes_on() && relay(input) == 2) {
    }
}

CALLED static void nested() {
    inner();
    input = 0;
}

CALLED static void counted() {
    for (int sum = 20; sum == 20 && goes_on();) {
        sum = 0;
        for (int i = 0, count = 20 + input; i < count; i++)
            sum += step(i);
    }
}

struct Witness {
    ~Witness() {
        destroyed++;
    }
};

template <bool is_direct> CALLED static void unwinding() {
    int total = 0;
    try {
        Witness witness;
        while (goes_on())
            total += (is_direct ? step : step_pointer)(-1 - input);
    } catch (int) {
        CHECK(total > 0);
    }
}

static void ring();
static void (*volatile ring_pointer)() = ring;

static void ring() {
    if (goes_on() && step_pointer(input) == 1)
        ring_pointer();
}

static int new_step(int value) {
    if (value < 0)
        throw value;
    return 2;
}

static uint32_t tier_of(void (*function)()) {
    thaw_method_info info = {};
    info.size = sizeof info;
    CHECK(!thaw_describe((void *)function, &info));
    return info.tier;
}

static void *run(void *loop) {
    ((void (*)())loop)();
    return nullptr;
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*loop)();
    } kinds[] = {{"direct", direct},   {"indirect", indirect},          {"nested", nested},
                 {"counted", counted}, {"unwinding", unwinding<false>}, {"direct_unwinding", unwinding<true>},
                 {"ring", ring}};
    void (*loop)() = nullptr;
    for (const auto &kind : kinds)
        loop = std::strcmp(kind.name, argv[argc - 1]) ? loop : kind.loop;
    int calls = 0;
    for (; tier_of(loop) != THAW_TIER_OPTIMISED; calls++) {
        turns_left = 1000;
        loop();
    }
    const long endless = 1L << 60;
    turns_left = endless;
    pthread_t thread;
    CHECK(!pthread_create(&thread, nullptr, run, (void *)loop));
    while (turns_left > endless - 10)
        usleep(1000);
    CHECK(!thaw_replace((void *)step, (void *)new_step, nullptr));
    CHECK(thaw_statistic("undone_methods")); // so it had been inlined
    pthread_join(thread, nullptr);
    CHECK(!std::strstr(argv[argc - 1], "unwinding") || destroyed == calls + 1);
    std::puts("ok");
}

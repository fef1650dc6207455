/* Throws in calls that have moved to a continuation. Prints "ok". */
#include "moving.h"

static long alive, destroyed;

struct Guard {
    long value;
    explicit Guard(long value) : value(value) {
        alive += value;
    }
    ~Guard() {
        alive -= value;
        destroyed++;
    }
};

OPAQUE static long throw_if(bool condition, long value) {
    if (condition)
        throw value;
    return value;
}

/* The object and the `try` began in the old frame. Each destructor must run once. */
SCENARIO static long catches_around_loop() {
    BEGIN();
    watch watch = {};
    Guard lasting(100);
    try {
        Guard around(10);
        for (long i = 0;; i++) {
            Guard brief(1);
            throw_if(!goes_on(&watch), i);
        }
    } catch (long turns) {
        CHECK(turns == watch.turns && alive == 100 && destroyed == turns + 2);
        return lasting.value;
    }
}

SCENARIO static void throws_to_caller(watch *watch) {
    BEGIN();
    Guard lasting(100);
    long caught = 0;
    for (long round = 1;; round++) {
        /* The result of an invoke is live in the inner loop, and the outer one defines it again. */
        long scale = throw_if(false, round);
        for (long i = 0; round == 1 ? goes_on(watch) : i < 3; i++) {
            try {
                throw_if(i % 64 == 0, scale);
            } catch (long value) {
                CHECK(value == round && scale == round);
                caught++;
            }
        }
        throw_if(round == 3, caught);
    }
}

/* The exception that is being handled outlives the move. */
SCENARIO static void loops_in_handler() {
    BEGIN();
    watch watch = {};
    try {
        throw_if(true, 42);
    } catch (long &value) {
        while (goes_on(&watch))
            CHECK(value == 42);
        value++;
        throw;
    }
}

OPAQUE int main() {
    CHECK(catches_around_loop() == 100 && !alive);
    watch watch = {};
    destroyed = 0;
    try {
        throws_to_caller(&watch);
        CHECK(false);
    } catch (long caught) {
        CHECK(caught == (watch.turns + 63) / 64 + 2 && !alive && destroyed == 1);
    }
    try {
        loops_in_handler();
        CHECK(false);
    } catch (long value) {
        CHECK(value == 43);
    }
    puts("ok");
}

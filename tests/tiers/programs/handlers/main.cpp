/*
 * Exceptions that cross files. For each kind, a child repeats the caller until it is optimised, and prints what then
 * happens for each input. Unless the build is NATIVE, it also says whether the other file's function was inlined.
 */
#include "shared.h"

#include <csetjmp>
#include <cstdlib>
#include <exception>
#include <pthread.h>
#include <sys/wait.h>
#include <thaw/thaw.h>
#include <unistd.h>

#define APART static __attribute__((noinline))

enum { INPUTS = 4 };

namespace {
struct Namesake {};
} // namespace

static char events[16];
static size_t event_count;
static jmp_buf way_out;

__attribute__((noinline)) void note(char event) {
    events[event_count++] = event;
}

APART int caught_by_caller(int how) {
    try {
        return throw_odd(how);
    } catch (int thrown) {
        return -thrown;
    }
}

APART int joined_results(int how) {
    Noter noter{'m'};
    return how ? twice(how) : throw_odd(2);
}

APART int destructors_in_both(int how) {
    Noter noter{'m'};
    return with_destructor(how) + 1;
}

APART int no_handlers_in_caller(int how) {
    return with_destructor(how) + 1;
}

APART int cleanup_seen_by_handler(int how) {
    struct Reader {
        ~Reader() {
            note(static_cast<char>('0' + cleanups));
        }
    } reader;
    return count_cleanup(how);
}

APART int one_type_in_both(int how) {
    try {
        return catch_some(how);
    } catch (int thrown) {
        return thrown;
    } catch (const Base &) {
        return -2;
    }
}

APART int types_of_one_name(int how) {
    try {
        return throw_namesake(how);
    } catch (Namesake) {
        return -1;
    }
}

APART int rethrown(int how) {
    try {
        return rethrow_all(how);
    } catch (const Derived &) {
        return -1;
    }
}

APART int noexcept_callee(int how) {
    Noter noter{'m'};
    return never_throw(how) + throw_odd(0);
}

APART int noexcept_caller(int how) noexcept {
    return rethrow_all(how) + 1;
}

APART int specification_in_callee(int how) {
    Noter noter{'m'};
    return throw_only_int(how) + 1;
}

APART int specification_in_caller(int how) throw(int) {
    return with_destructor(how) + 1;
}

APART int template_with_static(int how) {
    Noter noter{'m'};
    return initialise_once(INPUTS - 1 - how);
}

APART int thread_local_object(int how) {
    Noter noter{'m'};
    return count_in_thread(how);
}

APART int object_on_stack(int how) {
    Noter noter{'m'};
    return with_object(how);
}

APART int marker_on_stack(int how) {
    Noter noter{'m'};
    return with_marker(how);
}

APART int pair_result(int how) {
    Noter noter{'m'};
    Pair pair = make_pair(how);
    return static_cast<int>(100 * static_cast<double>(pair.first) + 10 * pair.second);
}

APART int short_comparison(int how) {
    Noter noter{'m'};
    return is_keyword(&"else if"[how]);
}

APART int through_c(int how) {
    Noter noter{'m'};
    return call_from_c(misbehave, how) + 1;
}

/* LLVM takes fflush() for a function that never unwinds. */
APART int through_c_library(int how) {
    cookie_io_functions_t functions = {};
    functions.write = [](void *, const char *, size_t) -> ssize_t { throw 9; };
    FILE *stream = how == 1 ? fopencookie(nullptr, "w", functions) : stderr;
    if (how == 1)
        fputc('x', stream);
    return c_writer(stream, how);
}

APART int two_personalities(int how) {
    Noter noter{'m'};
    return call_with_c_cleanup(how) + 1;
}

APART int c_cleanup_alone(int how) {
    return call_with_c_cleanup(how) + 1;
}

static void leave_thread(int how) {
    if (how)
        pthread_exit(nullptr);
}

APART void *exiting(void *how) {
    Noter noter{'m'};
    call_from_c(leave_thread, *static_cast<int *>(how));
    return how;
}

APART int thread_exit(int how) {
    pthread_t thread;
    void *result;
    return pthread_create(&thread, nullptr, exiting, &how) || pthread_join(thread, &result) ? -1 : result != nullptr;
}

static volatile int turns;
static pthread_t spinner;

APART void *spinning(void *) {
    Noter noter{'m'};
    spin(&turns);
    return nullptr;
}

/* The thread may be cancelled only once it has shown that it is in spin(), which is at the last input. */
APART int asynchronous_cancellation(int how) {
    const int endless = 0x7fffffff;
    turns = how == INPUTS ? endless : 3;
    auto start = [](void *) {
        pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, nullptr);
        return spinning(nullptr);
    };
    void *result;
    if (pthread_create(&spinner, nullptr, start, nullptr))
        return -1;
    while (turns == endless)
        sched_yield();
    if (how == INPUTS)
        pthread_cancel(spinner);
    return pthread_join(spinner, &result) ? -1 : result == PTHREAD_CANCELED;
}

#define ADDRESS(function) reinterpret_cast<void *>(function)
#define KIND_WITH_CALLER(run, caller, callee) {#run, run, ADDRESS(caller), ADDRESS(callee)}
#define KIND(run, callee) KIND_WITH_CALLER(run, run, callee)

static const struct Kind {
    const char *name;
    int (*run)(int);
    void *caller, *callee;
} kinds[] = {
    KIND(caught_by_caller, throw_odd),
    KIND(joined_results, twice),
    KIND(destructors_in_both, with_destructor),
    KIND(no_handlers_in_caller, with_destructor),
    KIND(cleanup_seen_by_handler, count_cleanup),
    KIND(one_type_in_both, catch_some),
    KIND(types_of_one_name, throw_namesake),
    KIND(rethrown, rethrow_all),
    KIND(noexcept_callee, never_throw),
    KIND(noexcept_caller, rethrow_all),
    KIND(specification_in_callee, throw_only_int),
    KIND(specification_in_caller, with_destructor),
    KIND(template_with_static, &initialise_once<int>),
    KIND(thread_local_object, count_in_thread),
    KIND(object_on_stack, with_object),
    KIND(marker_on_stack, with_marker),
    KIND(pair_result, make_pair),
    KIND(short_comparison, is_keyword),
    KIND(through_c, call_from_c),
    KIND(c_caller, with_destructor),
    KIND_WITH_CALLER(through_c_library, c_writer, with_destructor),
    KIND(two_personalities, call_with_c_cleanup),
    KIND(c_cleanup_alone, call_with_c_cleanup),
    KIND(c_caller_with_cleanup, call_from_c),
    KIND_WITH_CALLER(thread_exit, exiting, call_from_c),
    KIND_WITH_CALLER(asynchronous_cancellation, spinning, spin),
};

/* Returns the result, or what was thrown. */
static int attempt(const Kind &kind, int how) {
    event_count = 0;
    cleanups = 0;
    if (setjmp(way_out))
        return -999;
    try {
        return kind.run(how);
    } catch (int thrown) {
        return -100 - thrown;
    } catch (const Derived &) {
        return -200;
    } catch (const Base &) {
        return -300;
    } catch (...) {
        return -400;
    }
}

#ifdef NATIVE
static void warm_up(const Kind &kind) {
    for (int how = 0; how < INPUTS; how++)
        attempt(kind, how);
}

static void report_inlining(const Kind &) {}
#else
static void warm_up(const Kind &kind) {
    thaw_method_info info = {};
    info.size = sizeof info;
    while (!thaw_describe(kind.caller, &info) && info.tier != THAW_TIER_OPTIMISED)
        for (int how = 0; how < INPUTS; how++)
            attempt(kind, how);
}

/* Replacing a method undoes the code that inlined it. */
static void report_inlining(const Kind &kind) {
    if (!thaw_replace(kind.callee, ADDRESS(abort), nullptr))
        printf(" | %s", thaw_statistic("undone_methods") ? "inlined" : "called");
}
#endif

static void show(const Kind &kind) {
    warm_up(kind);
    printf("%s:", kind.name);
    for (int how = 0; how < INPUTS + (kind.run == asynchronous_cancellation); how++) {
        int result = attempt(kind, how);
        printf(" %d%.*s", result, static_cast<int>(event_count), events);
    }
    report_inlining(kind);
    puts("");
    fflush(stdout);
}

int main() {
    std::set_terminate([] { longjmp(way_out, 1); });
    for (const Kind &kind : kinds) {
        if (!fork()) {
            show(kind);
            _exit(EXIT_SUCCESS);
        }
        int status;
        if (wait(&status) < 0 || status)
            return EXIT_FAILURE;
    }
}

/* catcher OBJECT FUNCTION: unloads the module while the function's exception is in flight, and says when it goes. */
#include "errors.h"

#include <stdio.h>
#include <stdlib.h>
#include <thaw/thaw.h>

static bool is_freed;

static __attribute__((noinline)) void wipe_stack() {
    volatile char junk[65536];
    for (auto &byte : junk)
        byte = 0;
}

static void report(const char *moment) {
    for (int i = 0; i < 5; i++) {
        wipe_stack();
        thaw_trim();
    }
    printf("%s: %s\n", moment, is_freed ? "freed" : "kept");
}

struct Loaded {
    thaw_module *module = nullptr;
    explicit Loaded(const char *path) {
        thaw_load_options options = {};
        options.size = sizeof options;
        options.freed = [](void *) { is_freed = true; };
        if (thaw_load(path, &options, &module))
            exit(puts(thaw_error()));
    }
    ~Loaded() {
        thaw_unload(module);
    }
};

static __attribute__((noinline)) void run(const char *path, const char *function) {
    Loaded loaded(path);
    reinterpret_cast<void (*)()>(thaw_symbol(loaded.module, function))();
}

/* Rethrowing reads the type again. */
static __attribute__((noinline)) void describe() {
    try {
        throw;
    } catch (const Error &error) {
        puts(error.what());
    } catch (const Plain &) {
        puts("trivial");
    } catch (const char *text) {
        puts(text);
    } catch (int number) {
        printf("%d\n", number);
    }
}

#ifdef KEEPS_POINTER
#include <exception>

static std::exception_ptr kept;

static __attribute__((noinline)) void use_pointer() {
    try {
        std::rethrow_exception(kept);
    } catch (...) {
        describe();
    }
    kept = nullptr;
}
#endif

static __attribute__((noinline)) void catch_it(const char *path, const char *function) {
    try {
        run(path, function);
    } catch (...) {
#ifdef KEEPS_POINTER
        kept = std::current_exception();
#else
        report("alive");
        describe();
#endif
    }
}

int main(int argc, char **argv) {
    thaw_load_options global = {};
    global.size = sizeof global;
    global.flags = THAW_GLOBAL;
    if (getenv("GLOBAL_MODULE") && thaw_load(getenv("GLOBAL_MODULE"), &global, nullptr))
        return puts(thaw_error());
    catch_it(argv[argc - 2], argv[argc - 1]);
#ifdef KEEPS_POINTER
    report("alive");
    use_pointer();
#endif
    wipe_stack();
    report("destroyed");
}

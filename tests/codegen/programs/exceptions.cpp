// Every kind of clause, with values that must survive in registers and slots while the stack unwinds.
#include <cstdio>
#include <cstdlib>
#include <exception>

#define APART __attribute__((noinline))

struct Base {
    int code;
};
struct Derived : Base {};
struct Noisy {
    int number;
    ~Noisy() {
        std::printf("~%d ", number);
    }
};

static volatile long one = 1;

APART long raise(int kind) {
    long a = one, b = one * 2, c = one * 3, d = one * 4, e = one * 5; // to overwrite the callers' saved registers
    Noisy noisy = {kind};
    std::printf("raise ");
    Derived derived;
    derived.code = int(a + b * c + d * e);
    switch (kind) {
    case 1:
        throw 7;
    case 2:
        throw derived;
    case 3:
        throw "text";
    case 4:
        throw 2.5;
    default:
        return derived.code;
    }
}

#if __cplusplus < 201703L // the test asks for an older standard, which has filters
#define THROWS(...) throw(__VA_ARGS__)
#else
#define THROWS(...)
#endif

APART long filtered(int kind) THROWS(int, Base, const char *) {
    return raise(kind) + 1;
}

APART long catches(int kind, double scale) {
    long a = one + kind, b = one * 20, c = one * 30, d = one * 40, e = one * 50, f = one * 60, g = one * 70, step = 0;
    try {
        Noisy outer = {100};
        try {
            step = raise(0);
            step += filtered(kind);
            step *= raise(0);
        } catch (int number) {
            step += number;
        } catch (Base &base) {
            step += base.code;
            throw;
        }
    } catch (Derived &) {
        step += 1000;
    } catch (...) {
        step = -step;
    }
    return long(scale * double(a + b + c + d + e + f + g)) + step;
}

int main() {
    for (int kind = 0; kind < 4; kind++)
        std::printf("= %ld\n", catches(kind, 1.5));
    std::set_terminate([] {
        std::printf("the filter refused it\n");
        std::exit(0);
    });
    catches(4, 0);
    return 1;
}

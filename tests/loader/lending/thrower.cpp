/* Each function makes an exception in its own way. It needs no header, so it suits any C++ runtime. */
#include "errors.h"

namespace {
int destroyed;

struct Private : Error {
    const char *what() const override {
        return "private";
    }
    ~Private() override {
        destroyed++;
    }
};

struct Trivial : Plain {};
} // namespace

struct Exported : Error {
    const char *what() const override {
        return "exported";
    }
};

extern "C" void throw_private() {
    throw Private();
}
extern "C" void throw_exported() {
    throw Exported();
}
extern "C" void throw_trivial() {
    throw Trivial();
}
extern "C" void throw_text() {
    throw "text";
}
extern "C" void throw_number() {
    throw 7;
}

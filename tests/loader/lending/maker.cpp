/* Exceptions that are made and never thrown. */
#include "errors.h"

#include <exception>

namespace {
struct Made : Error {
    bool fails;
    explicit Made(bool fails) : fails(fails) {}
    Made(const Made &other) : Error(other), fails(other.fails) {
        if (fails)
            throw 7;
    }
    const char *what() const override {
        return "made";
    }
};
} // namespace

extern "C" void throw_made() {
    std::rethrow_exception(std::make_exception_ptr(Made(false)));
}

extern "C" void throw_unmade() {
    std::make_exception_ptr(Made(true));
    throw 7;
}

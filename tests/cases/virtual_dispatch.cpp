// Checks virtual calls, adjusting thunks, member pointers, casts and catching by base under multiple and virtual
// inheritance.
#include "churn.h"
#include <cstdio>
#include <memory>
#include <typeinfo>
#include <vector>

namespace {

uint32_t trail;

struct Root {
    uint32_t seed = 5;
    NOINLINE Root() {
        trail = trail * 3 + OPAQUE(this)->identify();
    }
    virtual ~Root() = default;
    virtual uint32_t identify() const {
        return 1;
    }
};

struct Reader : virtual Root {
    uint32_t position = 11;
    virtual uint32_t read(uint32_t x) = 0;
};

struct Writer : virtual Root {
    uint32_t written = 13;
    virtual uint32_t write(uint32_t x, double scale) = 0;
    virtual Writer *self() = 0;
};

template <int N> struct Device : Reader, Writer {
    uint32_t own = 100 + N;
    NOINLINE ~Device() override {
        trail = churn(16 * N + 12, 4, trail + own);
    }
    NOINLINE uint32_t identify() const override {
        return own + seed;
    }
    NOINLINE uint32_t read(uint32_t x) override {
        return churn(16 * N, 6, x) + position++;
    }
    NOINLINE uint32_t write(uint32_t x, double scale) override {
        if (scale < 0)
            throw *this;
        return churn(16 * N + 6, 6, x) + written++ + uint32_t(own * scale);
    }
    NOINLINE Device *self() override {
        return this;
    }
};

} // namespace

int main() {
    std::vector<std::unique_ptr<Writer>> writers;
#define ADD(n) writers.push_back(std::make_unique<Device<n>>());
    REPEAT8(ADD)

    auto write = OPAQUE(&Writer::write);
    uint32_t x = 1, identities = 0, caught = 0;
    int same = 0, third = 0;
    for (int round = 0; round < 3; round++) {
        for (auto &writer : writers) {
            Writer &device = *writer;
            x = device.write(x, 0.5);
            x = (device.*write)(x, 2.0);
            x = dynamic_cast<Reader &>(device).read(x);
            identities += static_cast<Root &>(device).identify();
            same += device.self() == &device;
            third += typeid(device) == typeid(Device<3>);
            try {
                device.write(x, -1);
            } catch (Reader &reader) {
                caught = reader.read(caught) + reader.identify();
            }
        }
    }
    writers.clear();
    std::printf("calls %08x, identities %u, same %d, third %d\n", x, identities, same, third);
    std::printf("member pointer equal %d\n", write == OPAQUE(&Writer::write));
    std::printf("caught %08x, trail %08x\n", caught, trail);
}

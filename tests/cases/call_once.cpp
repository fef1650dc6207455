// Checks that std::call_once runs once while other threads wait in it, and that thread_local destructors run in reverse
// order.
#include "churn.h"
#include <cstdio>
#include <mutex>
#include <thread>
#include <vector>

namespace {

constexpr int thread_count = 4;

struct Report {
    uint32_t seen = 0, left = 0;
    int order = 0;
};

std::once_flag flags[8];
uint32_t values[8];
int runs[8];

template <int N> NOINLINE uint32_t shared_value() {
    std::call_once(flags[N], [] {
        values[N] = churn(16 * N, 64, N);
        runs[N]++;
    });
    return values[N] + N;
}

template <int N> struct Local {
    Report *report = nullptr;
    uint32_t value;
    NOINLINE Local() : value(churn(20 * N, 10, N)) {}
    NOINLINE ~Local() {
        if (report) {
            report->left = churn(20 * N + 10, 10, report->left + value);
            report->order = report->order * 10 + N;
        } else {
            std::printf("main thread's local destroyed: %08x\n", churn_all(value));
        }
    }
};

template <int N> NOINLINE Local<N> &local() {
    thread_local Local<N> instance;
    return instance;
}

NOINLINE void work(int id, Report *report) {
    local<1>().report = report;
    local<2>().report = report;
    local<3>().report = report;
    local<2>().value += id;
#define READ(n) report->seen = report->seen * 31 + shared_value<n>();
    REPEAT8(READ)
}

} // namespace

int main() {
    local<4>().value++;
    Report reports[thread_count];
    std::vector<std::thread> threads;
    for (int i = 0; i < thread_count; i++)
        threads.emplace_back(work, i, &reports[i]);
    for (std::thread &thread : threads)
        thread.join();
    for (const Report &report : reports)
        std::printf("saw %08x, destroyed %d, left %08x\n", report.seen, report.order, report.left);
    std::printf("runs");
    for (int count : runs)
        std::printf(" %d", count);
    std::printf("\n");
}

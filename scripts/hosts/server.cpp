// A server on Boost.Fiber that runs each request in a fiber, beside two threads that never block. One of those also
// takes fibers that have been woken, so a call can end on another thread than it began on.
#include "plugins.h"

#include <atomic>
#include <boost/fiber/all.hpp>
#include <deque>
#include <err.h>
#include <string>
#include <thread>

namespace fibers = boost::fibers;

namespace {

std::deque<fibers::promise<void>> parked;
std::deque<fibers::fiber> requests;
std::atomic<bool> is_stopping;

void park() {
    parked.emplace_back().get_future().wait();
}

void wake_oldest() {
    parked.front().set_value();
    parked.pop_front();
}

void keep_busy(bool takes_fibers) {
    if (takes_fibers)
        fibers::use_scheduling_algorithm<fibers::algo::shared_work>();
    for (volatile unsigned long value = 0; !is_stopping;) {
        for (int round = 0; round < 1000; round++)
            value = plugin_round(value, 1);
        if (takes_fibers)
            boost::this_fiber::yield();
    }
}

void serve(unsigned long cycles, unsigned long park_every, unsigned long parked_limit) {
    for (unsigned long cycle = 0; cycle < cycles; cycle++) {
        plugin *handler = plugin_load();
        // The fiber runs at once, on this thread, until it ends or parks.
        fibers::fiber request(fibers::launch::dispatch, plugin_call, handler, cycle % park_every ? nullptr : park);
        plugin_unload(handler);
        if (cycle % park_every)
            request.join();
        else
            requests.push_back(std::move(request));
        if (parked.size() > parked_limit)
            wake_oldest();
        if (requests.size() > 2 * parked_limit) {
            requests.front().join();
            requests.pop_front();
        }
    }
    while (!parked.empty())
        wake_oldest();
    for (; !requests.empty(); requests.pop_front())
        requests.front().join();
}

} // namespace

int main(int argc, char **argv) try {
    if (argc != 4)
        errx(2, "usage: %s CYCLES PARK_EVERY PARKED_LIMIT", argv[0]);
    fibers::use_scheduling_algorithm<fibers::algo::shared_work>();
    std::thread spinner(keep_busy, false), worker(keep_busy, true);
    serve(std::stoul(argv[1]), std::stoul(argv[2]), std::stoul(argv[3]));
    is_stopping = true;
    spinner.join();
    worker.join();
} catch (const std::exception &error) {
    errx(1, "%s", error.what());
}

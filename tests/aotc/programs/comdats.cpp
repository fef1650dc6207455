/* With other_half.cpp: inline functions and variables, thunks, member pointers, exceptions and coroutines. */
#include "shared.h"

#include <coroutine>

struct Counter {
    struct promise_type {
        int value;
        Counter get_return_object() {
            return {std::coroutine_handle<promise_type>::from_promise(*this)};
        }
        std::suspend_always initial_suspend() {
            return {};
        }
        std::suspend_always final_suspend() noexcept {
            return {};
        }
        std::suspend_always yield_value(int next) {
            value = next;
            return {};
        }
        void unhandled_exception() {
            value = -1;
        }
    };
    std::coroutine_handle<promise_type> handle;
};

METHOD static Counter count() {
    for (int n = 4;; n--)
        co_yield choose<1>(n);
}

int main() {
    View other = from_other_half();
    CHECK(other.next_number == next_number && other.choose == choose<1> && other.for_each_thread == &for_each_thread);
    CHECK(once == 1 && for_each_thread == 2 && initialisations == 2 && next_number() == 11);

    CHECK(other.object->self() == other.object && other.object->sum(2, 1.5, 2.5) == 9);
    int (Derived::*volatile member)() = &Derived::plain;
    Base *(Base::*volatile virtual_member)() = &Base::self;
    CHECK((dynamic_cast<Derived &>(*other.object).*member)() == 5 && (other.object->*virtual_member)() == other.object);
    delete other.object;

    Counter counter = count();
    counter.handle.resume();
    CHECK(counter.handle.promise().value == 9 && choose<1>(0) == 11);
    counter.handle.resume();
    CHECK(counter.handle.promise().value == -1 && counter.handle.done());
    counter.handle.destroy();
}

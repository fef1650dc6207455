#include "shared.h"

View from_other_half() {
    next_number();
    return {next_number, choose<1>, &for_each_thread, new Derived};
}

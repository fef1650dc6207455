#include "twice.h"

int twice(int n) {
    return FACTOR * n;
}

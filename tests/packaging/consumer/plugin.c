#include <stdio.h>

__attribute__((noinline)) int square(int n) {
    return n * n;
}

int main(int argc, char **argv) {
    (void)argv;
    printf("%d\n", square(argc + 2) + square(argc + 3));
}

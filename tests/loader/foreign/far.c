/* A shared library, whose variables lie far from loaded code. */
struct far {
    long count;
    char bytes[4];
    double real;
} far = {1, "abcd", 3};

static int twice(int number) {
    return 2 * number;
}

int (*far_hook)(int) = twice;

long far_count(void) {
    return far.count;
}

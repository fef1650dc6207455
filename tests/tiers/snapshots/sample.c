/* The source of the objects in this folder, which are named after the versions of their snapshots and never made again.
 */
int printf(const char *format, ...);

static int cells[2];
static volatile unsigned long size = sizeof(int);

__attribute__((noinline)) static int shift(int value) {
    cells[1] = value;
    __builtin_memmove(cells, cells + 1, size);
    return cells[0];
}

int main(void) {
    int total = 0;
    for (int i = 0; i < 1000; i++)
        total += shift(i);
    printf("%d\n", total);
    return 0;
}

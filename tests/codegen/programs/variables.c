/* Initial values of every kind, and the addresses that the loader must put in them. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>

typedef short shorts __attribute__((vector_size(16)));

extern int absent __attribute__((weak));
extern void absent_function(void) __attribute__((weak));

static int twice(int x) {
    return 2 * x;
}

struct record {
    char tag;
    long double wide;
    unsigned small : 3, large : 20;
    __int128 huge;
    const char *text;
    int (*function)(int);
    float floats[3];
} records[] = {{'a', -1.25L, 5, 70000, (__int128)7 << 70, &"text"[2], twice, {1, -0.F, 3}}, [3] = {.text = "last"}};

_Alignas(4096) char zeros[100000];
const shorts lanes = {1, -2, 3, -4, 5, -6, 7, -8};
const double numbers[] = {0.5, -1e300};
float *inside = &records[0].floats[2];
uintptr_t as_integer = (uintptr_t)&records[3].text;
void *fixed = (void *)0x1234;
int *weak = &absent;
size_t (*const imported[])(const char *) = {strlen, 0};
struct {
} empty, other_empty;
static int order;

__attribute__((constructor(200))) static void second(void) {
    order = order * 10 + 2 + !stdout;
}

__attribute__((constructor(150))) static void first(void) {
    order = order * 10 + 1 + !stdout;
}

__attribute__((destructor)) static void last(void) {
    printf("last %d\n", order);
}

int main(void) {
    const volatile struct record *record = records;
    printf("%c %Lg %u %u %d %s %d %g %s\n", record->tag, record->wide, record->small, record->large,
           (int)(record->huge >> 68), record->text, record->function(4), record->floats[1], record[3].text);
    printf("%d %d %d %g %g\n", (int)((uintptr_t)(char *volatile){zeros} % 4096), zeros[99999]++,
           ((const volatile short *)&lanes)[7], ((const volatile double *)numbers)[1], *inside);
    printf("%s %p %d %d %zu %d\n", *(const char **)as_integer, fixed, !weak, !absent_function,
           ((size_t (*const volatile *)(const char *))imported)[0]("four"), record->function == twice);
}

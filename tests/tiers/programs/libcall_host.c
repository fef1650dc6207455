/* Loads IR whose remainders become calls of fmod(), which `resolve` supplies, and fmodf(), which a global module does.
 */
#include <stdio.h>
#include <string.h>
#include <thaw/thaw.h>

static const char library[] = "define float @fmodf(float %x, float %y) {\n  ret float 7.0\n}\n";
static const char user[] = "define double @of_double(double %x) {\n  %r = frem double %x, 3.0\n  ret double %r\n}\n"
                           "define float @of_float(float %x) {\n  %r = frem float %x, 3.0\n  ret float %r\n}\n";

static double answer(double x, double y) {
    (void)x;
    (void)y;
    return 42;
}

static void *resolve(void *unused, const char *name) {
    (void)unused;
    return strcmp(name, "fmod") != 0 ? NULL : (void *)answer;
}

int main(void) {
    thaw_load_options global = {.size = sizeof global, .flags = THAW_GLOBAL};
    thaw_load_options resolving = {.size = sizeof resolving, .resolve = resolve};
    thaw_module *module;
    if (thaw_load_bytes(library, strlen(library), &global, NULL) ||
        thaw_load_bytes(user, strlen(user), &resolving, &module))
        return fprintf(stderr, "%s\n", thaw_error());
    double (*of_double)(double) = thaw_symbol(module, "of_double");
    float (*of_float)(float) = thaw_symbol(module, "of_float");
    double doubles = 0, floats = 0;
    for (int i = 0; i < 100; i++) {
        doubles += of_double(i);
        floats += of_float((float)i);
    }
    printf("%g %g\n", doubles, floats);
    return 0;
}

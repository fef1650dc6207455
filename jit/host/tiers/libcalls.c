/*
 * LLVM turns some operations into calls that the IR never names. The process supplies those that a snapshot does not
 * list. dlsym() may take a lock and allocate, so all of them are looked up ahead of time, once.
 */
#include "jit/host/tiers/unit.h"

#include "loader/input/library.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <pthread.h>
#include <string.h>

#define MATH(name) #name "\0" #name "f\0" #name "l\0" #name "f128\0"
#define EACH_FLOAT(prefix, suffix)                                                                                     \
    prefix "hf" suffix "\0" prefix "sf" suffix "\0" prefix "df" suffix "\0" prefix "xf" suffix "\0" prefix "tf" suffix \
           "\0"
#define ATOMIC(name) "__atomic_" #name "\0__atomic_" #name "_16\0"

/* clang-format off */
static const char names[] =
    "memcpy\0memmove\0memset\0memcmp\0bcmp\0memchr\0memrchr\0mempcpy\0strlen\0wcslen\0strnlen\0strchr\0strrchr\0"
    "strcmp\0strncmp\0strcpy\0stpcpy\0strncpy\0stpncpy\0strcat\0strncat\0strdup\0sprintf\0snprintf\0vsprintf\0"
    "vsnprintf\0__memcpy_chk\0__memset_chk\0puts\0putchar\0fputc\0fputs\0fwrite\0malloc\0abort\0"
    "__stack_chk_fail\0_Unwind_Resume\0fegetenv\0fesetenv\0fegetmode\0fesetmode\0"
    MATH(sin) MATH(cos) MATH(tan) MATH(sincos) MATH(asin) MATH(acos) MATH(atan) MATH(atan2) MATH(sinh) MATH(cosh)
    MATH(tanh) MATH(exp) MATH(exp2) MATH(exp10) MATH(log) MATH(log2) MATH(log10) MATH(pow) MATH(sqrt) MATH(cbrt)
    MATH(fmod) MATH(floor) MATH(ceil) MATH(trunc) MATH(round) MATH(roundeven) MATH(rint) MATH(nearbyint) MATH(lround)
    MATH(llround) MATH(lrint) MATH(llrint) MATH(fma) MATH(fmin) MATH(fmax) MATH(fminimum) MATH(fmaximum)
    MATH(fminimum_num) MATH(fmaximum_num) MATH(ldexp) MATH(frexp) MATH(modf)
    "__divti3\0__udivti3\0__modti3\0__umodti3\0__multi3\0__ashlti3\0__ashrti3\0__lshrti3\0__popcountdi2\0"
    "__addtf3\0__subtf3\0__multf3\0__divtf3\0__eqtf2\0__netf2\0__getf2\0__gttf2\0__letf2\0__lttf2\0__unordtf2\0"
    "__fixtfsi\0__fixtfdi\0__fixunstfsi\0__fixunstfdi\0__floatsitf\0__floatditf\0__floatunsitf\0__floatunditf\0"
    "__powisf2\0__powidf2\0__powixf2\0__powitf2\0__extendhfsf2\0__extendhfdf2\0__extendhfxf2\0__extendhftf2\0"
    "__extendsftf2\0__extenddftf2\0__extendxftf2\0__truncsfhf2\0__truncdfhf2\0__truncxfhf2\0__trunctfhf2\0"
    "__trunctfsf2\0__trunctfdf2\0__trunctfxf2\0__truncsfbf2\0__truncdfbf2\0"
    EACH_FLOAT("__fix", "ti") EACH_FLOAT("__fixuns", "ti") EACH_FLOAT("__floatti", "") EACH_FLOAT("__floatunti", "")
    ATOMIC(load) ATOMIC(store) ATOMIC(exchange) ATOMIC(compare_exchange)
    "__atomic_fetch_add_16\0__atomic_fetch_sub_16\0__atomic_fetch_and_16\0__atomic_fetch_or_16\0"
    "__atomic_fetch_xor_16\0__atomic_fetch_nand_16\0";
/* clang-format on */

/* A name has at least three letters and a NUL, so its offset in `names`, divided by 4, is a unique index. */
enum { SHORTEST_NAME = 4 };
static uintptr_t addresses[sizeof names / SHORTEST_NAME];

static void find_all(void) {
    struct buffer libraries = {0};
    struct library math = {.handle = dlopen(LIBM_SO, RTLD_LAZY | RTLD_LOCAL)};
    if (math.handle)
        buffer_append(&libraries, &math, sizeof math);
    for (const char *name = names; name < names + sizeof names - 1; name += strlen(name) + 1)
        addresses[(name - names) / SHORTEST_NAME] = (uintptr_t)native_symbol(&libraries, name);
    buffer_free(&libraries);
}

void resolve_libcalls(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_all);
}

uintptr_t libcall_address(const char *wanted) {
    if (!strcmp(wanted, POLL_FUNCTION))
        return (uintptr_t)poll_counts;
    if (!strcmp(wanted, SURPRISE_FUNCTION))
        return (uintptr_t)report_surprise;
    for (const char *name = names; name < names + sizeof names - 1; name += strlen(name) + 1)
        if (!strcmp(wanted, name))
            return addresses[(name - names) / SHORTEST_NAME];
    return 0;
}

/* Compiled by the system's compiler. */
const char *original(void);

const char *overridden_by_gcc(void) {
    return "strong";
}

const char *from_gcc(void) {
    return original();
}

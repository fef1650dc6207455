const char *from_archive(void) {
    return "archived";
}

const char *wrapped(void) {
    return "real";
}

__attribute__((visibility("hidden"))) const char *garbage(void) {
    return "collected";
}

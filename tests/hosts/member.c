/* A module that can claim others, through cells, and may have a destructor. */
void *cells[3];

int imported(void);

int method(void) {
    return imported();
}

#ifdef WITH_DESTRUCTOR
void (*on_destruction)(void *user);
void *user;

__attribute__((destructor)) static void destroy(void) {
    on_destruction(user);
}
#endif

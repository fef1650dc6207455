/* Joins the module of version.c, and leaves no frame of its own behind. */
void dawdle(void);
int f(int x);

int joined(int x) {
    dawdle();
    return f(x);
}

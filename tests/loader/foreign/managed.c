/* Thaw's half of the program. */
int common_count;
extern _Thread_local char exported[8];

int managed(int (*back)(int), int number) {
    common_count += exported[0];
    return back(number) + 1;
}

#include "base/file.h"
#include "format/profile.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

static const char *parse(struct profile *profile, const char *text) {
    const char *problem = profile_parse(profile, text, strlen(text));
    return problem ? problem : profile_sort(profile);
}

static bool has(struct profile *profile, const char *name, const char *source) {
    return profile_has(profile, (struct method_name){name, source});
}

static void reads_what_editors_save(void **state) {
    (void)state;
    struct profile profile = {0};
    assert_null(parse(&profile, "\xef\xbb\xbf# thaw profile 1\r\n\r\n  main \r\n# a note\nstep   a.c\n"
                                "\xef\xbb\xbf# thaw profile 1\nmain\nlast"));
    assert_int_equal(profile_count(&profile), 3);
    assert_true(has(&profile, "main", "") && has(&profile, "step", "a.c") && has(&profile, "last", ""));
    profile_free(&profile);
}

static void tells_namesakes_apart_by_file_but_not_by_folder(void **state) {
    (void)state;
    struct profile profile = {0};
    assert_null(parse(&profile, "# thaw profile 1\nstep\ta.c\nrun\nsteps\n"));
    assert_true(has(&profile, "step", "/elsewhere/a.c"));
    assert_false(has(&profile, "step", "b.c"));
    assert_true(has(&profile, "step", ""));
    assert_true(has(&profile, "run", "b.c"));
    assert_false(has(&profile, "ste", "") || has(&profile, "runs", "") || has(&profile, "", ""));
    profile_free(&profile);
}

static void refuses_other_files(void **state) {
    (void)state;
    struct profile profile = {0};
    assert_non_null(strstr(parse(&profile, "int main;\n"), "not a profile"));
    assert_non_null(strstr(parse(&profile, "# thaw profile 2\n"), "newer"));
    assert_non_null(strstr(parse(&profile, "\xff\xfe#"), "UTF-16"));
    profile_free(&profile);
}

static int merge_one_at_a_time(const char *path, int writer, int count) {
    for (int i = 0; i < count; i++) {
        char name[32];
        snprintf(name, sizeof name, "#odd \\\n%d.%d", writer, i);
        struct profile profile = {0};
        profile_add(&profile, (struct method_name){name, "src/a b.c"});
        if (profile_merge_into(&profile, path))
            return 1;
        profile_free(&profile);
    }
    return 0;
}

static void concurrent_writers_lose_nothing(void **state) {
    (void)state;
    enum { WRITERS = 6, NAMES = 30 };
    char path[] = "/tmp/thaw-profile-XXXXXX";
    close(mkstemp(path));
    for (int writer = 0; writer < WRITERS; writer++)
        if (!fork())
            _exit(merge_one_at_a_time(path, writer, NAMES));
    for (int status; wait(&status) > 0;)
        assert_int_equal(status, 0);

    struct buffer text = {0};
    struct profile profile = {0};
    assert_int_equal(file_read(path, &text), 0);
    assert_null(parse(&profile, (const char *)text.bytes));
    assert_int_equal(profile_count(&profile), WRITERS * NAMES);
    assert_true(has(&profile, "#odd \\\n5.29", "a b.c"));

    assert_int_equal(file_write(path, 0600, "precious\n", 9), 0);
    assert_non_null(profile_merge_into(&profile, path));
    text.size = 0;
    assert_int_equal(file_read(path, &text), 0);
    assert_int_equal(text.size, 9);
    unlink(path);
    profile_free(&profile);
    buffer_free(&text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_what_editors_save),
        cmocka_unit_test(tells_namesakes_apart_by_file_but_not_by_folder),
        cmocka_unit_test(refuses_other_files),
        cmocka_unit_test(concurrent_writers_lose_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

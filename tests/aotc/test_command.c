/* Command lines: quoting, and running a program with its streams in buffers. */
#include "base/command.h"
#include "base/error.h"
#include "tests/pagein/check.h"

#include <signal.h>
#include <string.h>

static void splits_words_as_gnu_tools_do(void **state) {
    (void)state;
    static const char *const expected[] = {"plain", "two words", "it's", "a\"b", "", "-DX=\"y z\"", "end\\"};
    struct command command = {0};
    command_add_quoted(&command, " plain\t'two words'\r\n\"it's\" a\\\"b \"\" -DX='\"y z\"' end\\");
    assert_int_equal(command_count(&command), COUNT_OF(expected));
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        assert_string_equal(command_word(&command, i), expected[i]);
    command_free(&command);
}

static void keeps_a_word_that_names_no_response_file(void **state) {
    (void)state;
    struct command command = {0};
    assert_int_equal(command_add_expanded(&command, "@no/such/file"), 0);
    assert_string_equal(command_word(&command, 0), "@no/such/file");
    command_free(&command);
}

static void captures_more_than_a_pipe_holds(void **state) {
    (void)state;
    struct buffer input = {0}, output = {0}, errors = {0};
    for (int i = 0; i < 100000; i++)
        buffer_printf(&input, "%d\n", i);
    struct command command = {0};
    command_add_quoted(&command, "sh -c 'cat; echo said >&2; exit 3'");
    int exit_status = 0;
    assert_int_equal(command_capture(&command, (struct streams){&input, &output, &errors}, &exit_status), 0);
    assert_int_equal(exit_status, 3);
    assert_int_equal(output.size, input.size);
    assert_memory_equal(output.bytes, input.bytes, input.size);
    assert_string_equal(errors.bytes, "said\n");
    command_free(&command);
    buffer_free(&input);
    buffer_free(&output);
    buffer_free(&errors);
}

static void tells_a_killed_program_from_a_missing_one(void **state) {
    (void)state;
    struct command killed = {0}, missing = {0};
    command_add_quoted(&killed, "sh -c 'kill -KILL $$'");
    command_add(&missing, "no/such/program");
    int exit_status = 0;
    assert_int_equal(command_capture(&killed, (struct streams){0}, &exit_status), 0);
    assert_int_equal(exit_status, 128 + SIGKILL);
    assert_int_equal(command_capture(&missing, (struct streams){0}, &exit_status), THAW_EIO);
    assert_non_null(strstr(last_failure(), "no/such/program: cannot run it"));
    command_free(&killed);
    command_free(&missing);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(splits_words_as_gnu_tools_do),
        cmocka_unit_test(keeps_a_word_that_names_no_response_file),
        cmocka_unit_test(captures_more_than_a_pipe_holds),
        cmocka_unit_test(tells_a_killed_program_from_a_missing_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

"""The fork children of a host that keeps its helper get theirs from the fork server."""
import os
import select

from harness import BIN, CLANG, LIB, ROOT, Case

# Each argument makes a child, which first does what the word says and then compiles.
HOST = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <thaw/thaw.h>
#include <unistd.h>

static int compile(const char *name, const char *text) {
    thaw_module *module;
    if (thaw_load_bytes(text, strlen(text), &(thaw_load_options){sizeof(thaw_load_options), name}, &module))
        return fputs(thaw_error(), stderr), 1;
    return ((int (*)(void))thaw_symbol(module, "f"))() != 7;
}

static int run_child(const char *word) {
    if (!strcmp(word, "restrict"))
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    for (int descriptor = 3; !strcmp(word, "close") && descriptor < 256; descriptor++)
        close(descriptor);
    if (!strcmp(word, "kill") && system("kill -9 $(sed -n 's/ --serve-forks//p' started)"))
        return 1;
    if (!strcmp(word, "source"))
        return compile("f.c", "int f(void) { return 7; }");
    return compile("f.ll", "define i32 @f() { ret i32 7 }");
}

int main(int count, char **words) {
    for (int i = 1, status; i < count; i++) {
        if (!fork())
            _exit(run_child(words[i]));
        if (wait(&status) < 0 || status)
            return 1;
    }
    return compile("f.ll", "define i32 @f() { ret i32 7 }");
}
"""
PATIENCE_SECONDS = 120


class Forking(Case):
    def started(self, *children, keep=1):
        """Returns the pids of the helpers and of the fork servers that were executed."""
        self.succeed(CLANG, self.write("host.c", HOST), f"-I{ROOT}/include", f"-L{LIB}", f"-Wl,-rpath,{LIB}", "-lthaw",
                     "-Wl,--allow-shlib-undefined", "-o", "host")
        script = self.write("helper", f'#!/bin/sh\necho $$ "$1" >>started\nexec "{BIN}/thaw-jit" "$@"\n')
        script.chmod(0o700)
        self.succeed("./host", *children, env={"THAW_HELPER": script, "THAW_KEEP_HELPER": keep, **self.sanitizer()})
        lines = [line.split() for line in (self.work / "started").read_text().splitlines()]
        return [[int(pid) for pid, role in lines if role == wanted] for wanted in ("--serve", "--serve-forks")]

    def test_children_execute_no_helper_and_the_server_ends_with_them(self):
        helpers, servers = self.started("ir", "source", "ir")
        self.assertEqual((len(helpers), len(servers)), (1, 1))
        try:
            server = os.pidfd_open(servers[0])
        except ProcessLookupError:
            return
        self.addCleanup(os.close, server)
        self.assertTrue(select.select([server], [], [], PATIENCE_SECONDS)[0])

    def test_there_is_no_server_unless_the_helper_is_kept(self):
        self.assertEqual(list(map(len, self.started("ir", "ir", keep=0))), [3, 0])

    def test_a_child_without_the_socket_executes_a_helper(self):
        self.assertEqual(list(map(len, self.started("close", "ir"))), [2, 1])

    def test_a_child_with_other_rights_executes_a_helper(self):
        if "NoNewPrivs:\t1" in self.succeed("cat", "/proc/self/status"):
            self.skipTest("no_new_privs is set already")
        self.assertEqual(list(map(len, self.started("restrict", "ir"))), [2, 1])

    def test_a_server_that_dies_fails_no_compile(self):
        helpers, servers = self.started("ir", "kill", "ir")
        self.assertGreaterEqual(len(helpers), 2)

/* Command lines, as a driver builds them (command.c) and runs them (process.c). Uses no LLVM. */
#ifndef THAW_BASE_COMMAND_H
#define THAW_BASE_COMMAND_H

#include "base/buffer.h"

#include <sys/types.h>

/* Starts as {0}, and owns its words. Running out of memory is reported by the next function that can fail. */
struct command {
    struct buffer words; /* char *, followed by NULL once it is started */
};

static inline size_t command_count(const struct command *command) {
    return BUFFER_COUNT(&command->words, char *);
}

static inline const char *command_word(const struct command *command, size_t index) {
    return BUFFER_ITEMS(&command->words, char *)[index];
}

/* The words, ending in NULL, until the next is added. NULL if memory has run out. */
const char *const *command_words(struct command *command);

void command_add(struct command *command, const char *word);
void command_addf(struct command *command, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Adds the words of the text, quoted as for GNU tools. */
void command_add_quoted(struct command *command, const char *text);

/* Adds the word or, if it is @FILE and that file exists, the words in the file, quoted as for GNU tools. */
int command_add_expanded(struct command *command, const char *word);

/* Starts the program that the first word names. A command too long for the kernel goes in a response file. */
int command_start(struct command *command, pid_t *out);

/* The exit status as a shell reports it: EXIT_KILLED plus its number for a signal. */
enum { EXIT_KILLED = 128 };
int command_wait(pid_t process);

/* A program's standard streams. Where one is NULL, it shares ours. */
struct streams {
    const struct buffer *input;
    struct buffer *output, *errors; /* appended to */
};

/* Runs the program to its end. Sets `exit_status` if the program ran, even if its output then cannot be read. */
int command_capture(struct command *command, struct streams streams, int *exit_status);

/* For a signal handler: sends the signal to the program that command_capture() is running, or runs next. */
void command_interrupt(int number);

void command_free(struct command *command);

/* The absolute path of `name`, relative to the folder above this program's; NULL after a failure. Free it. */
char *installed_path(const char *name);

#endif

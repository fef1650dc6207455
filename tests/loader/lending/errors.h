/* The bases by which the host catches. */
#ifndef ERRORS_H
#define ERRORS_H

struct Error {
    virtual const char *what() const = 0;
    virtual ~Error() = default;
};

struct Plain {};

#endif

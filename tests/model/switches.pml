/*
 * A switch is an environment variable of the verifier, so one build serves every search:
 *
 *     spin -a fibers.pml && cc -O1 -DSAFETY -DNOREDUCE pan.c -o pan && WITHOUT_ARMING=1 ./pan -E -m100000
 *
 * `./pan -r fibers.pml.trail`, with the same switches, replays the error. Spin must find one with each of these kinds:
 *
 *  WITHOUT_...  takes a safeguard away.
 *  ALLOW_...    drops an assumption about the program.
 *  NEVER_...    denies something that should be possible.
 *
 * A model defines FOR_EACH_SWITCH before it includes this file, and starts with FOR_EACH_SWITCH(READ).
 */
#define DECLARE(name) hidden byte name;
#define READ(name) c_code { name = getenv(#name) != NULL; };

FOR_EACH_SWITCH(DECLARE)

#define deny(name, condition) if :: name -> assert(!(condition)) :: else fi
#define unless_set(name, statement) if :: name :: else -> statement fi

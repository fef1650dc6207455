/* What an extension library would give a host: loading, calling and unloading a plug-in. Any failure ends the host. */
#ifndef HOSTS_PLUGINS_H
#define HOSTS_PLUGINS_H

#ifdef __cplusplus
extern "C" {
#endif

enum { PLUGIN_VARIANTS = 7 /* as in scripts/test-hosts */, PLUGIN_ROUNDS = 4 };

static inline unsigned long plugin_round(unsigned long value, unsigned long salt) {
    return (value ^ value >> 29) * 1000003 + salt;
}

/* Loads the next of 1.o, 2.o and so on from the working directory, in turn. For one thread, as is plugin_unload(). */
struct plugin *plugin_load(void);

/* Checks the answer. The plug-in calls `pause`, unless it is NULL, halfway through. Any thread may finish the call. */
void plugin_call(struct plugin *plugin, void (*pause)(void));

/* Now and then, and at exit, this prints a line of JSON with the counts so far and the memory in use. */
void plugin_unload(struct plugin *plugin);

#ifdef __cplusplus
}
#endif

#endif

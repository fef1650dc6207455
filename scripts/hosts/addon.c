/* Gives Node.js the three functions of plugins.h, for one plug-in at a time. */
#include "plugins.h"

#include <node/node_api.h>

static struct plugin *plugin;
static napi_env caller;
static napi_value callback;

static void check(napi_status status) {
    if (status != napi_ok)
        napi_fatal_error("addon.c", NAPI_AUTO_LENGTH, "a call of Node-API failed", NAPI_AUTO_LENGTH);
}

static void call_back(void) {
    check(napi_call_function(caller, callback, callback, 0, NULL, NULL));
}

static napi_value load(napi_env env, napi_callback_info info) {
    (void)env, (void)info;
    plugin = plugin_load();
    return NULL;
}

/* Takes a function for the plug-in to call, or nothing. */
static napi_value call(napi_env env, napi_callback_info info) {
    size_t count = 1;
    caller = env;
    check(napi_get_cb_info(env, info, &count, &callback, NULL, NULL));
    plugin_call(plugin, count ? call_back : NULL);
    return NULL;
}

static napi_value unload(napi_env env, napi_callback_info info) {
    (void)env, (void)info;
    plugin_unload(plugin);
    return NULL;
}

NAPI_MODULE_INIT() {
    const napi_property_descriptor functions[] = {{.utf8name = "load", .method = load},
                                                  {.utf8name = "call", .method = call},
                                                  {.utf8name = "unload", .method = unload}};
    check(napi_define_properties(env, exports, sizeof functions / sizeof *functions, functions));
    return exports;
}

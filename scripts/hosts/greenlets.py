"""Python as a host, with OpenSSL at work. A parked greenlet's stack is copied to the heap."""
import collections
import ctypes
import ssl
import sys

from greenlet import getcurrent, greenlet  # type: ignore[import]

cycles, park_every, parked_limit = map(int, sys.argv[1:])
plugins = ctypes.CDLL("./libplugins.so")
plugins.plugin_load.restype = ctypes.c_void_p
plugins.plugin_call.argtypes = [ctypes.c_void_p, ctypes.c_void_p]
plugins.plugin_unload.argtypes = [ctypes.c_void_p]
plugins.plugin_call.restype = plugins.plugin_unload.restype = None

context = ssl.create_default_context()
park = ctypes.CFUNCTYPE(None)(getcurrent().switch)
parked: collections.deque[greenlet] = collections.deque()
for cycle in range(cycles):
    plugin = plugins.plugin_load()
    if cycle % park_every:
        plugins.plugin_call(plugin, None)
    else:
        parked.append(greenlet(plugins.plugin_call))
        parked[-1].switch(plugin, park)
        ssl.RAND_bytes(64)
    plugins.plugin_unload(plugin)
    if len(parked) > parked_limit:
        parked.popleft().switch()
for fiber in parked:
    fiber.switch()

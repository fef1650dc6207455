# Ruby as a host. Its fibers switch in its own assembly, on stacks from a pool.
require "fiddle"

cycles, park_every, parked_limit = ARGV.map { |word| Integer(word) }
PLUGINS = Fiddle.dlopen("./libplugins.so")
POINTER = Fiddle::TYPE_UINTPTR_T

def bind(name, arguments, result)
  Fiddle::Function.new(PLUGINS[name], arguments, result, need_gvl: true)
end

load = bind("plugin_load", [], POINTER)
call = bind("plugin_call", [POINTER, POINTER], Fiddle::TYPE_VOID)
unload = bind("plugin_unload", [POINTER], Fiddle::TYPE_VOID)
park = Fiddle::Closure::BlockCaller.new(Fiddle::TYPE_VOID, []) { Fiber.yield }

parked = []
cycles.times do |cycle|
  plugin = load.call
  if cycle % park_every != 0
    call.call(plugin, 0)
  else
    parked << Fiber.new { call.call(plugin, park.to_i) }
    parked.last.resume
  end
  unload.call(plugin)
  parked.shift.resume if parked.size > parked_limit
  GC.start if cycle % 2000 == 0 # or Ruby's own garbage would still be growing after 70,000 cycles
end
parked.each(&:resume)

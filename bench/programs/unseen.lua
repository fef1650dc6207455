-- Work that workload.lua does little of: floating point, metatables, bit operations and pattern matching.
-- An argument says how often to do it all.
local function mandelbrot(size)
  local inside = 0
  for y = 0, size - 1 do
    for x = 0, size - 1 do
      local cr, ci, zr, zi, steps = 3 * x / size - 2, 2 * y / size - 1, 0.0, 0.0, 0
      while steps < 60 and zr * zr + zi * zi < 4.0 do
        zr, zi, steps = zr * zr - zi * zi + cr, 2 * zr * zi + ci, steps + 1
      end
      inside = inside + steps // 60
    end
  end
  return inside
end

local Vector = {}
Vector.__index = Vector
Vector.__add = function(a, b) return setmetatable({x = a.x + b.x, y = a.y + b.y}, Vector) end
function Vector:length() return math.sqrt(self.x ^ 2 + self.y ^ 2) end

local function walk(steps)
  local at, step = setmetatable({x = 0, y = 0}, Vector), setmetatable({x = 0.5, y = 0.25}, Vector)
  local total = 0
  for _ = 1, steps do
    at = at + step
    total = total + at:length()
  end
  return math.floor(total)
end

local function shuffle_bits(rounds)
  local state = 88172645463325252
  for _ = 1, rounds do
    state = state ~ state << 13
    state = state ~ state >> 7
    state = state ~ state << 17
  end
  return state
end

local function count_pairs(rounds)
  local text, count = ("key = value; other_key = 42; "):rep(200), 0
  for _ = 1, rounds do
    for key, value in text:gmatch("([%w_]+) = (%w+)") do
      count = count + #key + #value
    end
  end
  return count
end

for _ = 1, tonumber(arg[1] or 1) do
  print(mandelbrot(400), walk(600000), shuffle_bits(4000000), count_pairs(600))
end

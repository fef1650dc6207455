-- Calls, sorting, strings, closures, coroutines and pcall. The argument scales the work; the output is a checksum a part.
local scale = tonumber(arg and arg[1]) or 100

local function fibonacci(n)
  return n < 2 and n or fibonacci(n - 1) + fibonacci(n - 2)
end

local seed = 1
local function random(limit)
  seed = (seed * 1103515245 + 12345) % 2147483648
  return seed // 256 % limit
end

local function calls()
  return fibonacci(20)
end

local function sorting()
  local numbers = {}
  for i = 1, 1000 do numbers[i] = random(100000) end
  table.sort(numbers, function(a, b) return a > b end)
  return numbers[1] + numbers[500]
end

local function strings()
  local words = {}
  for i = 1, 400 do words[i] = string.format("%x:%s", random(65536), ("ab"):rep(i % 7)) end
  local text, count = table.concat(words, " "):gsub("(%x+):", function(digits) return digits:upper():reverse() end)
  for word in text:gmatch("%u%w*") do count = count + #word end
  return count
end

local function closures()
  local total = 0
  for i = 1, 2000 do
    local function add(amount) total = total + amount * i end
    add(3)
  end
  return total
end

local function coroutines()
  local total = 0
  for square in coroutine.wrap(function() for i = 1, 2000 do coroutine.yield(i * i) end end) do
    total = total + square
  end
  return total
end

local function errors()
  local total = 0
  for i = 1, 500 do
    local ok, failure = pcall(i % 2 == 0 and error or math.abs, {code = i})
    total = total + (not ok and type(failure) == "table" and failure.code or #failure)
  end
  return total
end

for _, part in ipairs{calls, sorting, strings, closures, coroutines, errors} do
  local checksum = 0
  for _ = 1, scale do checksum = (checksum * 31 + part()) % 1000000007 end
  print(checksum)
end

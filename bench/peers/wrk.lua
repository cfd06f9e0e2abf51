-- Asks for links uniformly, with the same bytes as our own generator.
local SLUG_BYTES = 7
local slugs = assert(io.open("slugs")):read("*a")
math.randomseed(os.time())

function request()
    local at = math.random(0, #slugs / SLUG_BYTES - 1) * SLUG_BYTES
    return "GET /" .. slugs:sub(at + 1, at + SLUG_BYTES) .. " HTTP/1.1\r\nHost: sho.example\r\n\r\n"
end

-- `pairs` under another name. LuaJIT gives a loop over something called `pairs` or `next` a bytecode of its own, which
-- the snapshot in Debian 12 now and then compiles into a loop that ends early or crashes. Other names are safe.
return pairs

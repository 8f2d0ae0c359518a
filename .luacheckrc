std = "luajit"
max_line_length = 120
max_comment_line_length = 160
exclude_files = { "build*" }
files["spec"] = { std = "+busted" }
files["lua"] = { not_globals = { "pairs" } } -- see lua/moonwarp/each.lua
files["lua/moonwarp/each.lua"] = { read_globals = { "pairs" } }

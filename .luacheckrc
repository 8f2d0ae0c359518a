std = "luajit"
max_line_length = 120
max_comment_line_length = 160
exclude_files = { "build*" }
files["spec"] = { std = "+busted" }

-- What the specs of point and mesh files share. Call it inside a describe block.
local ffi = require("ffi")
local mw = require("moonwarp")
local shell = require("spec.support.shell")

return function(busted)
  local bench, folder, old_handler = {}, nil, nil

  busted.setup(function()
    folder = shell.folder()
  end)
  busted.teardown(function()
    shell.remove(folder)
  end)
  busted.before_each(function()
    bench.warnings = ""
    old_handler = mw.on_warning(function(message)
      bench.warnings = bench.warnings .. message .. "\n"
    end)
  end)
  busted.after_each(function()
    mw.on_warning(old_handler)
  end)

  function bench.path(name)
    return folder .. "/" .. name
  end

  ---Writes a file, and gives its path.
  function bench.file(name, bytes)
    return shell.write(bench.path(name), bytes)
  end

  ---Numbers as little-endian values of a C type.
  function bench.pack(ctype, ...)
    local values = ffi.new(ctype .. "[?]", select("#", ...), { ... })
    return ffi.string(values, ffi.sizeof(values))
  end

  return bench
end

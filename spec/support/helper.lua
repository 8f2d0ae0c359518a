-- Loaded once, before every spec file.
require("moonwarp.busted")
require("spec.support.emulated")

-- Loaded once, before every spec file: a metatype outlives busted's reloading of modules, so they must not reload.
require("moonwarp")
require("spec.support.assertions")
require("spec.support.emulated")

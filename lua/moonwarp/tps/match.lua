-- The result of registering one scene against a library.
local C = require("moonwarp.c")
local args = require("moonwarp.args")
local base = require("moonwarp.transform.base")
local cloud_stages = require("moonwarp.register.clouds.stages")
local clouds = require("moonwarp.register.clouds")
local errors = require("moonwarp.errors")
local handle = require("moonwarp.handle")
local linear = require("moonwarp.transform.linear")
local ops = require("moonwarp.ops")
local poses = require("moonwarp.register.clouds.poses")
local result = require("moonwarp.register.result")
local spline = require("moonwarp.transform.spline")
local strict = require("moonwarp.strict")
local tree = require("moonwarp.points.tree")

local match = {}

---Every demonstration of a library, registered with one scene and ranked.
---@class mw.Match
---@field ranking string[] the names, best first
---@field scores mw.Tensor [N], in the order added: what the ranking sorts by
---@field costs mw.Tensor [N, 3], lfd's terms: mapping, bending of f, bending of g
---@field _scene mw.Tensor
---@field _native ffi.cdata*
---@field _count integer how many demonstrations the library had
---@field _list mw.Demonstration[]
---@field _by_name table<string, mw.Demonstration>
---@field _clouds mw.Tensor all warped clouds, one after another
---@field _steps mw.Tensor and all warped trajectories
local Match = strict.methods()

local metatable = { __name = "a match", __index = Match }

-- trajectory_cost keeps its table of distances below this many entries.
local MOST_DISTANCES = 2 ^ 22

---@param native ffi.cdata* an mw_match
---@param list mw.Demonstration[]
---@param by_name table<string, mw.Demonstration>
---@param scene mw.Tensor
---@return mw.Match
function match.new(native, list, by_name, scene)
  local function part(which)
    return handle.keep(handle.call(C.mw_match_get, native, which))
  end
  local scores, ranking = part(C.MW_MATCH_SCORES), {}
  for place, index in ipairs(scores:to("cpu"):argsort():totable()) do
    ranking[place] = list[index + 1].name
  end
  return setmetatable({
    ranking = ranking,
    scores = scores,
    costs = part(C.MW_MATCH_COSTS),
    _scene = handle.keep(scene:clone()),
    _native = native,
    _count = #list,
    _list = list,
    _by_name = by_name,
    _clouds = part(C.MW_MATCH_CLOUDS),
    _steps = part(C.MW_MATCH_STEPS),
  }, metatable)
end

---@param fn string
---@param self any
---@return mw.Match
local function check(fn, self)
  return args.object(fn, self, metatable)
end

---@param fn string
---@param self any
---@param name any
---@return mw.Demonstration
local function find(fn, self, name)
  local demonstration = args.choice(fn, "demonstration", name, check(fn, self)._by_name)
  if demonstration.index >= self._count then
    errors.raise("%s: %s was added after this scene was registered", fn, errors.describe(name))
  end
  return demonstration
end

---@param all mw.Tensor
---@param part mw.Demonstration|mw.Trajectory
---@return mw.Tensor
local function rows_of(all, part)
  return handle.call(C.mw_slice, all, 0, part.first, part.first + part.count, 1)
end

---A demonstration's cloud, warped into the scene. It is a view of the match: clone it before changing it.
---@param name string
---@return mw.Tensor # [n, d]
function Match:points(name)
  local demonstration = find("points", self, name)
  return rows_of(self._clouds, demonstration)
end

---The spline from a demonstration's units to the scene's.
---
---    local library = mw.tps.library():add("knot", mw.rand({ 50, 3 }), { left = mw.rand({ 20, 3 }) })
---    local match = library:register(mw.rand({ 60, 3 }))
---    match:transform("knot"):apply({ 0.5, 0.5, 0.5 })
---@param name string
---@return mw.Spline
function Match:transform(name)
  local index = find("transform", self, name).index
  local parts = handle.call_list(4, C.mw_match_spline, self._native, index)
  return spline.wrap({ centres = parts[1], translation = parts[2], linear = parts[3], weights = parts[4] })
end

---A trajectory, warped into the scene. Positions give positions, as a view of the match. Poses give poses, whose
---orientations turn with the warp.
---
---    local library = mw.tps.library():add("knot", mw.rand({ 50, 3 }), { left = mw.rand({ 20, 3 }) })
---    local match = library:register(mw.rand({ 60, 3 }))
---    match:trajectory(match.ranking[1], "left")
---@param name string the demonstration
---@param trajectory string
---@param opts? mw.RotationOptions
---@return mw.Tensor # of the shape that was added
function Match:trajectory(name, trajectory, opts)
  local path = args.choice("trajectory", "trajectory", trajectory, find("trajectory", self, name).trajectories)
  base.rotation_method("trajectory", opts)
  if path.is_poses then
    return self:transform(name):apply_poses(path.given:astype("float64"), opts):astype(self._steps.dtype)
  end
  return rows_of(self._steps, path)
end

---How far a registration is from a rigid motion, like the "shape" score: the RMS of what the best rotation and shift
---leave unexplained and of each cloud's distance from the other, over the clouds' size.
---@param demonstration mw.Tensor [n, d]
---@param warped mw.Tensor [n, d]
---@param scene mw.Tensor [m, d]
---@return number
local function shape_score(demonstration, warped, scene)
  local function mean_square(values)
    return ops.square(values):sum():item() / #values
  end
  local function unmatched(points, others)
    return mean_square(select(2, tree.nearest(tree.new(others), points, 1)))
  end
  local from, to = demonstration - demonstration:mean(0), warped - warped:mean(0)
  local rotation = poses.nearest_rotations(ops.matmul(from:transpose(), to):unsqueeze(0))[0]
  local misfit = mean_square(ops.matmul(from, rotation) - to) + unmatched(warped, scene) + unmatched(scene, warped)
  return math.sqrt(2 * misfit / (mean_square(from) + mean_square(scene - scene:mean(0))))
end

---@param ranked { score: number }[] the lowest score first; ties keep their order
---@param entry { score: number }
function match.insert_ranked(ranked, entry)
  local at = #ranked + 1
  while at > 1 and entry.score < ranked[at - 1].score do
    at = at - 1
  end
  table.insert(ranked, at, entry)
end

---Registers the best few demonstrations again with a slower, more exact method, and ranks them anew. In the results the
---scene is "fixed", so `:transform("fixed"):apply_poses(poses)` carries a trajectory into it.
---@param count integer
---@param opts? { method?: "cpd"|"tps-rpm" }
---@return { name: string, score: number, registration: mw.Registration }[] # the lowest score first
function Match:refine(count, opts)
  local method = args.options("refine", opts, { method = "cpd" }).method
  local stages, refined = { cloud_stages[args.choice("refine", "method", method, clouds.METHODS)]() }, {}
  local scene = check("refine", self)._scene:astype("float64")
  for place = 1, math.min(#self.ranking, args.integer("refine", "count", count, 1)) do
    local name = self.ranking[place]
    local points = self._by_name[name].cloud:astype("float64")

    -- The library's warp follows large bends, but what it has slid along the shape would stay in the result.
    local centring = linear.wrap(poses.scaling(1, points:mean(0) - scene:mean(0)))
    local outcome, score = nil, math.huge
    for _, initial in ipairs({ self:transform(name):inverse(), centring }) do
      local tried = clouds.run(scene, points, { initial = initial, stages = stages })
      local tried_score = shape_score(points, tried.to_fixed:apply(points), scene)
      if not outcome or tried_score < score then
        outcome, score = tried, tried_score
      end
    end
    match.insert_ranked(refined, { name = name, score = score, registration = result.new(assert(outcome), {}) })
  end
  return refined
end

---The running sum, from 0, of the distance from each of `steps` to the nearest step of `path`.
---@param steps mw.Tensor [T, d]
---@param path mw.Tensor [S, d]
---@return mw.Tensor # [T + 1]
local function summed_distances(steps, path)
  local pieces, rows = { ops.zeros(1, { dtype = "float64", device = steps.device }) }, math.ceil(MOST_DISTANCES / #path)
  for first = 0, #steps - 1, rows do
    pieces[#pieces + 1] = ops.scope(function()
      return ops.distances(steps:slice(0, first, first + rows), path):min(1):astype("float64")
    end)
  end
  return ops.concatenate(pieces, 0):cumsum(0)
end

---@alias mw.WarpedPaths { name: string, steps: mw.Tensor }[]

---The warped positions of each of a demonstration's trajectories.
---@param self mw.Match
---@param name string
---@return mw.WarpedPaths
function match.warped_paths(self, name)
  local demonstration, paths = find("trajectory_cost", self, name), {}
  for i, key in ipairs(demonstration.trajectory_names) do
    paths[i] = { name = key, steps = rows_of(self._steps, demonstration.trajectories[key]) }
  end
  return paths
end

---@param self mw.Match
---@param chosen mw.WarpedPaths
---@return mw.Tensor # [N]
function match.cost_against(self, chosen)
  local like = { dtype = "float64", device = self._steps.device }
  local total, shared = ops.zeros(self._count, like), ops.zeros(self._count, like)
  for _, other in ipairs(chosen) do
    local firsts, ends = {}, {}
    for i = 1, self._count do
      local path = self._list[i].trajectories[other.name] or { first = 0, count = 0 }
      firsts[i], ends[i] = path.first, path.first + path.count
    end
    local sums = summed_distances(self._steps, other.steps)
    local counts = ops.tensor(ends, like) - firsts
    total = total + (sums:gather(ends) - sums:gather(firsts)) / counts:maximum(1)
    shared = shared + counts:gt(0)
  end
  return (total / shared):astype(self._steps.dtype)
end

---How far each demonstration's warped trajectories are from those of `name`, in the scene's units: the mean distance
---from a step to the nearest step of `name`'s trajectory, averaged over the trajectories that both have. NaN for a
---demonstration that has none of them.
---@param name string
---@return mw.Tensor # [N], in the order added
function Match:trajectory_cost(name)
  return match.cost_against(self, match.warped_paths(self, name))
end

---@param self mw.Match
---@return string
function metatable.__tostring(self)
  local plural, best = self._count == 1 and "" or "s", errors.describe(self.ranking[1])
  return ("match against %d demonstration%s; the best is %s"):format(self._count, plural, best)
end

return match

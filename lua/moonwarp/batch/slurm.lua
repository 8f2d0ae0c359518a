-- Which task of a Slurm job array this process belongs to.
local slurm = {}

---@param name string
---@return integer?
local function variable(name)
  return tonumber((os.getenv("SLURM_ARRAY_TASK_" .. name) or ""):match("^%d+$")) --[[@as integer?]]
end

---Outside an array this is task 0 of 1. So it is in one such as 1,2,7, as Slurm does not tell a task its place in that.
---@return integer index from 0
---@return integer count
---@return string? remark
function slurm.task()
  local id, count, least, most = variable("ID"), variable("COUNT"), variable("MIN") or 0, variable("MAX")
  if not id or count == 1 then
    return 0, 1
  end
  local step = math.max(variable("STEP") or 1, 1)
  local spanned = most and (most - least) / step + 1 or count
  count = count or spanned
  if not count or count < 1 or count ~= spanned or count % 1 ~= 0 or (id - least) % step ~= 0 then
    return 0, 1, "the job array's ids are not evenly spaced, so each task takes whichever rows no other has"
  end
  return math.floor((id - least) / step) % count, count --[[@as integer]]
end

return slurm

-- Pooling by its definition, on flat Lua lists in NDHWC order.
local pooling = {}

---For each window of an axis, its first and last real cell.
local function spans(n, k, s, padding)
  local m = padding == "SAME" and math.ceil(n / s) or math.floor((n - k) / s) + 1
  local before = padding == "SAME" and math.floor(math.max((m - 1) * s + k - n, 0) / 2) or 0
  local list = {}
  for j = 0, m - 1 do
    list[j + 1] = { math.max(j * s - before, 0), math.min(j * s - before + k, n) - 1 }
  end
  return list
end

---Each of these gives a window's value, and adds its upstream to `grad`. `cells` lists positions in `x`.
local folds = {}

function folds.avg_pool3d(x, cells, count, upstream, grad)
  local sum = 0
  for i = 1, count do
    sum = sum + x[cells[i]]
    grad[cells[i]] = grad[cells[i]] + upstream / count
  end
  return sum / count
end

function folds.max_pool3d(x, cells, count, upstream, grad)
  local best = cells[1]
  for i = 2, count do
    local value = x[cells[i]]
    if value > x[best] or value ~= value then
      best = cells[i]
    end
  end
  grad[best] = grad[best] + upstream
  return x[best]
end

---The result, its shape, and the gradient for `upstream`.
function pooling.reference(op, x, shape, options, upstream)
  local batch, depth, height, width, channels = unpack(shape)
  local axes, out, grad, cells = {}, {}, {}, {}
  for axis = 1, 3 do
    axes[axis] = spans(shape[axis + 1], options.window[axis], options.strides[axis], options.padding)
  end
  for i = 1, #x do
    grad[i] = 0
  end

  local function pool_window(item, planes, rows, columns, channel)
    local count = 0
    for d = planes[1], planes[2] do
      for h = rows[1], rows[2] do
        for w = columns[1], columns[2] do
          count = count + 1
          cells[count] = (((item * depth + d) * height + h) * width + w) * channels + channel
        end
      end
    end
    out[#out + 1] = folds[op](x, cells, count, upstream[#out + 1], grad)
  end

  for item = 0, batch - 1 do
    for _, planes in ipairs(axes[1]) do
      for _, rows in ipairs(axes[2]) do
        for _, columns in ipairs(axes[3]) do
          for channel = 1, channels do
            pool_window(item, planes, rows, columns, channel)
          end
        end
      end
    end
  end
  return out, { batch, #axes[1], #axes[2], #axes[3], channels }, grad
end

return pooling

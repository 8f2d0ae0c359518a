-- The stable order of a list, counted from 0 and with NaN last, and the sorted list.
return function(values, descending)
  local order, sorted = {}, {}
  for i = 1, #values do
    order[i] = i - 1
  end
  table.sort(order, function(i, j)
    local a, b = values[i + 1], values[j + 1]
    if a == b or (a ~= a and b ~= b) then
      return i < j
    end
    return b ~= b or (descending and a > b) or (not descending and a < b)
  end)
  for i, place in ipairs(order) do
    sorted[i] = values[place + 1]
  end
  return order, sorted
end

-- busted's output: each failure, then "N passed, N failed".
return function()
  local handler = require("busted.outputHandlers.base")()

  require("busted").subscribe({ "exit" }, function()
    for _, list in ipairs({ handler.failures, handler.errors }) do
      for _, problem in ipairs(list) do
        print(("FAIL %s\n  %s\n"):format(problem.name or "", tostring(problem.message)))
      end
    end
    local skipped = handler.pendingsCount > 0 and (", %d skipped"):format(handler.pendingsCount) or ""
    print(
      ("%d passed, %d failed%s"):format(handler.successesCount, handler.failuresCount + handler.errorsCount, skipped)
    )
    return nil, true
  end)

  return handler
end

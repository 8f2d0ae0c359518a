local mw = require("moonwarp")

describe("printing", function()
  -- Each text is what NumPy 2 prints for the same values.
  for _, case in ipairs({
    { mw.tensor({ 1, 2.5, -3 }), "[ 1.   2.5 -3. ]" },
    { mw.tensor({ 0.1, 1 / 3 }, { dtype = "float64" }), "[0.1        0.33333333]" },
    { mw.tensor({ 1e-5, 1, 2.5e10 }), "[1.0e-05 1.0e+00 2.5e+10]" },
    { mw.tensor({ 2e6, 3e6 }), "[2.e+06 3.e+06]" },
    { mw.tensor({ 0 / 0, -math.huge, 1.5 }), "[ nan -inf  1.5]" },
    { mw.tensor({ { 1, -20 }, { 300, 4 } }, { dtype = "int16" }), "[[  1 -20]\n [300   4]]" },
    { mw.tensor({ { { 1 }, { 2 } }, { { 3 }, { 4 } } }, { dtype = "uint8" }), "[[[1]\n  [2]]\n\n [[3]\n  [4]]]" },
    { mw.tensor({ true, false }), "[ True False]" },
    { mw.tensor({ { re = 1, im = -2.5 }, 10 }), "[ 1.-2.5j 10.+0.j ]" },
    { mw.tensor(0.1), "0.1" },
    { mw.tensor(3), "3.0" },
    { mw.tensor(1e20, { dtype = "float64" }), "1e+20" },
    { mw.tensor({ re = -2, im = 0.5 }), "(-2+0.5j)" },
    { mw.tensor({ {}, {} }), "[]" },
    {
      mw.arange(20),
      table.concat({
        "[ 0.  1.  2.  3.  4.  5.  6.  7.  8.  9. 10. 11. 12. 13. 14. 15. 16. 17.",
        " 18. 19.]",
      }, "\n"),
    },
    {
      mw.arange(1600, { dtype = "int32" }):reshape({ 40, 40 }),
      table.concat({
        "[[   0    1    2 ...   37   38   39]",
        " [  40   41   42 ...   77   78   79]",
        " [  80   81   82 ...  117  118  119]",
        " ...",
        " [1480 1481 1482 ... 1517 1518 1519]",
        " [1520 1521 1522 ... 1557 1558 1559]",
        " [1560 1561 1562 ... 1597 1598 1599]]",
      }, "\n"),
    },
  }) do
    it("gives " .. case[2]:match("[^\n]*"), function()
      assert.equal(case[2], tostring(case[1]))
    end)
  end

  it("stays short however many axes there are", function()
    local text = tostring(mw.ones({}):broadcast_to({ 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7 }))
    assert.equal(6 ^ 6, select(2, text:gsub("1%.", "")))
  end)

  it("joins a tensor to a string", function()
    assert.equal("x = [1.]", "x = " .. mw.ones(1))
  end)
end)

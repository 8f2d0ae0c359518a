# Writes the Lua module that holds the FFI declarations: what stands between MW_BEGIN_API and MW_END_API in each header.
#   cmake -DINCLUDE=runtime/include -DOUTPUT=cdef.lua -P cdef.cmake
file(STRINGS "${INCLUDE}/moonwarp/moonwarp.h" headers REGEX "^#include")
set(declarations "")
foreach(line IN LISTS headers)
  string(REGEX REPLACE ".*\"(.*)\".*" "\\1" header "${line}")
  file(READ "${INCLUDE}/${header}" text)
  string(REGEX REPLACE ".*\nMW_BEGIN_API\n(.*)\nMW_END_API\n.*" "\\1" text "${text}")
  string(APPEND declarations "${text}")
endforeach()
file(WRITE "${OUTPUT}" "-- Generated from the public headers.\nreturn [==[${declarations}]==]\n")

# A project that uses an installed moonwarp: cmake -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
cmake_minimum_required(VERSION 3.16)
project(transfer LANGUAGES C)

find_package(moonwarp 0.1 REQUIRED)

add_executable(transfer transfer.c)
target_compile_features(transfer PRIVATE c_std_11)
target_link_libraries(transfer PRIVATE moonwarp::moonwarp m)

#!/usr/bin/env bash
# Usage: on.sh TARGET COMMAND...
# Runs COMMAND with the environment that makes moonwarp, and the op specs, use TARGET.
set -euo pipefail
emulator=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)/build/emulator

emulate() {
  export SPEC_DEVICE=cuda SPEC_SMALL=1 MOONWARP_CUDA_PLUGIN=$emulator/$1/libmoonwarp_cuda.so
}

case $1 in
  cpu) ;;
  baseline | avx2 | avx512) export MOONWARP_ISA=$1 ;;
  gpu) export SPEC_DEVICE=cuda ;;
  emulator) emulate plain ;;
  reversed)
    emulate plain
    export MOONWARP_EMULATOR_ORDER=reversed
    ;;
  races) emulate races ;;
  asan)
    emulate asan
    # moonwarp itself is not instrumented, and the sanitizer must be loaded before anything else.
    LD_PRELOAD=$("${CXX:-c++}" -print-file-name=libasan.so):libstdc++.so.6
    export LD_PRELOAD ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1
    ;;
  *)
    echo "There is no target \"$1\". Use cpu, baseline, avx2, avx512, gpu, emulator, reversed, asan or races." >&2
    exit 2
    ;;
esac
export SPEC_TARGET=$1
exec "${@:2}"

/* One instruction set's kernel table. */
#include "core/backend.h"
#include "cpu/kernel.h"

const mw_kernels MW_PER_ISA(kernels) = {
#define MW_KERNEL(name, plan) .name = MW_PER_ISA(name),
#define MW_REAL_KERNEL(name, plan) .name = {MW_PASTE(MW_ISA, 32, name), MW_PASTE(MW_ISA, 64, name)},
#include "core/kernels.def"
};

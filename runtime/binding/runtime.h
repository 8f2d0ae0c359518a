/* What the binding asks about the runtime itself. */
#ifndef MW_BINDING_RUNTIME_H
#define MW_BINDING_RUNTIME_H

#include "moonwarp/status.h"

MW_BEGIN_API

/** Seconds on a monotonic clock. */
double mw_clock(void);

/** The BLAS library's version and the kernel set that it chose. */
const char *mw_cpu_blas(void);

/** Lua's collector cannot see tensor data: collect when this is true, then say so. */
bool mw_memory_wants_collection(void);
void mw_memory_collected(void);

/** The element-wise functions are numbered from 0. Past the last, these give NULL and 0. */
const char *mw_elementwise_name(int32_t function);
int32_t mw_elementwise_arity(int32_t function);

/** The largest cloud of a library or a scene: its solver takes time cubic in its size. */
enum { MW_LIBRARY_MOST_POINTS = 20000 };

/** Bending changes a cloud's radius too. So a library keeps a path's height unless the radii differ by more than this.
 */
enum { MW_LIBRARY_SAME_SIZE_PERCENT = 175 };

MW_END_API

#endif

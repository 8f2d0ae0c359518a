/* What the binding needs to nest gradients, and to keep a missing one from passing for 0. */
#ifndef MW_BINDING_GRAD_H
#define MW_BINDING_GRAD_H

#include "moonwarp/tensor.h"

MW_BEGIN_API

/** A view to differentiate by. Unlike a marked view of mw_detach, it leaves the way to older marked tensors open. */
mw_status mw_enter_gradient(const mw_tensor *tensor, mw_tensor **out);

/** `value` without its record, unless that reaches back beyond `first`, the earliest view of mw_enter_gradient. */
mw_status mw_leave_gradient(const mw_tensor *value, const mw_tensor *first, mw_tensor **out);

/** A view of `tensor` that is not tracked. A gradient through it for what `source` came from is an error, not 0. */
mw_status mw_without_gradient(const mw_tensor *tensor, const mw_tensor *source, mw_tensor **out);

MW_END_API

#endif

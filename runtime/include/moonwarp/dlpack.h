/* Sharing tensors with other runtimes through DLPack, without a copy. To look inside its structs, also include
 * DLPack's own header. */
#ifndef MOONWARP_DLPACK_H
#define MOONWARP_DLPACK_H

#include "moonwarp/tensor.h"

MW_BEGIN_API

struct DLManagedTensorVersioned; /* DLPack 1 */
struct DLManagedTensor;          /* the legacy struct, which has neither a version nor a read-only flag */

/** On success the tensor owns `managed`: the thread that releases its last view calls the deleter, once. On failure
 * `managed` is still the caller's. On a GPU, the work that writes the values must have finished. */
mw_status mw_from_dlpack(struct DLManagedTensorVersioned *managed, mw_tensor **out);
mw_status mw_from_dlpack_legacy(struct DLManagedTensor *managed, mw_tensor **out);

/** The values live until the deleter of `*out` is called, which any thread may do, once. Work queued on a GPU is waited
 * for, and gradients stay behind. The legacy form refuses a read-only tensor. */
mw_status mw_to_dlpack(const mw_tensor *tensor, struct DLManagedTensorVersioned **out);
mw_status mw_to_dlpack_legacy(const mw_tensor *tensor, struct DLManagedTensor **out);

MW_END_API

#endif

/* The ranks of a job that mpirun or srun launched. Without a launcher there is one rank, and MPI is not loaded. */
#ifndef MOONWARP_CLUSTER_H
#define MOONWARP_CLUSTER_H

#include "moonwarp/math.h"

MW_BEGIN_API

/** The first call joins the job, and gives this rank its share of the machine's cores and cards. Use the cluster from
 * one thread. If the process then exits with a status other than 0 while ranks are still at work, the job ends. */
mw_status mw_cluster_join(int32_t *rank, int32_t *size);

/** Waits until every rank has left, after which the process may exit with any status. Exit with 0 does this too. */
mw_status mw_cluster_leave(void);

/* Every rank makes the same calls in the same order; otherwise they all fail. Results are untracked copies. Those of
 * tensors that were on a card are on this rank's card. */

mw_status mw_cluster_barrier(void);

/** The tensor of `root`. The other ranks may pass NULL. */
mw_status mw_cluster_broadcast(const mw_tensor *tensor, int32_t root, mw_tensor **out);

/** MW_SUM, MW_PROD, MW_MIN or MW_MAX of tensors of one shape and type, in an order that only the size decides. */
mw_status mw_cluster_all_reduce(const mw_tensor *tensor, mw_reduction reduction, mw_tensor **out);

enum { MW_EVERY_RANK = -1 };

/** Fills `out` [size] with each rank's tensor, of any shape and type, on `root` or MW_EVERY_RANK; elsewhere with NULL.
 */
mw_status mw_cluster_gather(const mw_tensor *tensor, int32_t root, mw_tensor **out);

MW_END_API

#endif

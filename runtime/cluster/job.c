#include "cluster/job.h"

#include "binding/runtime.h"
#include "cluster/cores.h"
#include "cluster/launcher.h"
#include "core/card.h"
#include "core/check.h"
#include "core/module.h"
#include "core/pool.h"
#include "moonwarp/cluster.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* A rank that fails waits this long for the others to end too, which spares the user the launcher's abort. */
static const double grace_seconds = 1;

static const double spin_seconds = 100e-6, longest_nap_seconds = 1e-3;

static const char *const call_names[] = {"leave", "barrier", "broadcast", "all_reduce", "gather"};

static struct {
  mw_ranks ranks; /* the size is 0 until the job is joined */
  const mw_transport *transport;
  pid_t process;
  mw_intent mine, *intents; /* MPI may write here after an interrupted wait, so they are never freed */
  bool has_left;
  mw_status fault; /* once set, every call fails with it */
  char reason[MW_MESSAGE_BYTES / 2];
} job;

mw_status mw_end_meeting(mw_status status) {
  if (status != MW_OK && job.transport && job.fault == MW_OK) {
    job.fault = status == MW_ERR_INTERRUPTED ? MW_ERR_IO : status;
    snprintf(job.reason, sizeof job.reason, "the ranks are out of step since a failure: %s", mw_last_error());
  }
  return status;
}

/* MPI's own waits spin, on a core that a busier rank may need, and see no Ctrl-C. */
static mw_status exchange_intents(const mw_intent *intent, double deadline) {
  job.mine = *intent;
  MW_TRY(job.transport->begin_exchange(&job.mine, job.intents, sizeof job.mine));
  for (double start = mw_clock();;) {
    bool done;
    MW_TRY(job.transport->poll(&done));
    if (done)
      return MW_OK;
    MW_TRY(mw_check_interrupt());
    double now = mw_clock(), nap = fmin((now - start) / 8, longest_nap_seconds);
    if (now > deadline)
      return mw_fail(MW_ERR_IO, "the other ranks are still at work");
    if (now - start > spin_seconds)
      nanosleep(&(struct timespec){.tv_nsec = (long)(nap * 1e9)}, NULL);
  }
}

/* Answers every meeting with "I have left", until all ranks do. */
static mw_status leave(int exit_status, double deadline) {
  if (job.fault != MW_OK)
    return mw_fail(job.fault, "%s", job.reason);
  for (int32_t staying = 1; staying > 0;) {
    MW_TRY(mw_end_meeting(exchange_intents(&(mw_intent){.call = MW_CALL_LEAVE, .argument = exit_status}, deadline)));
    staying = 0;
    for (int32_t rank = 0; rank < job.ranks.size; rank++)
      staying += job.intents[rank].call != MW_CALL_LEAVE;
  }
  job.transport->close();
  job.has_left = true;
  return MW_OK;
}

mw_status mw_cluster_leave(void) {
  return job.transport && !job.has_left ? leave(0, INFINITY) : MW_OK;
}

static void leave_at_exit(int status, void *unused) {
  (void)unused;
  if (job.has_left || getpid() != job.process)
    return;
  fflush(NULL);
  if (leave(status, status == 0 ? INFINITY : mw_clock() + grace_seconds) != MW_OK)
    job.transport->end_job(status == 0 ? 1 : status);
}

static mw_status join_others(int32_t launched) {
  const void *table;
  if (mw_module_load("mpi", "a job of several ranks", &table) != MW_OK)
    return mw_fail(MW_ERR_DEVICE, "%s. The module is built where Open MPI's headers are found (libopenmpi-dev)",
                   mw_last_error());
  const mw_transport *transport = table;
  mw_ranks ranks;
  MW_TRY(transport->open(&ranks));
  if (launched != MW_UNKNOWN_SIZE && ranks.size != launched)
    return mw_fail(MW_ERR_DEVICE,
                   "%d ranks were launched, but MPI connects %d; use the mpirun of the MPI that moonwarp was built "
                   "with, or srun --mpi=pmix",
                   launched, ranks.size);
  job.intents = calloc(ranks.size, sizeof *job.intents);
  if (!job.intents)
    return mw_fail(MW_ERR_MEMORY, "out of memory for a job of %d ranks", ranks.size);

  job.ranks = ranks;
  job.transport = transport;
  job.process = getpid();
  on_exit(leave_at_exit, NULL);
  mw_hide_launcher_from_children();
  mw_set_local_rank(ranks.local_rank);
  return mw_take_own_cores(transport, &ranks);
}

static mw_status join(void) {
  int32_t launched;
  MW_TRY(mw_launched_size(&launched));
  if (launched != 1)
    return join_others(launched);
  job.ranks = (mw_ranks){.size = 1, .local_size = 1};
  job.intents = &job.mine;
  return MW_OK;
}

mw_status mw_cluster_join(int32_t *rank, int32_t *size) {
  MW_REQUIRE(rank, size);
  if (job.ranks.size == 0 && job.fault == MW_OK) {
    job.fault = join();
    snprintf(job.reason, sizeof job.reason, "%s", mw_last_error());
  }
  if (job.fault != MW_OK)
    return mw_fail(job.fault, "%s", job.reason);
  *rank = job.ranks.rank;
  *size = job.ranks.size;
  return MW_OK;
}

static mw_status check_agreement(const mw_intent *mine, int32_t rank) {
  const mw_intent *theirs = &job.intents[rank];
  const char *name = call_names[mine->call];
  if (theirs->call == MW_CALL_LEAVE)
    return mw_fail(MW_ERR_ARGUMENT, "cluster.%s: rank %d %s before it came to this call", name, rank,
                   theirs->argument == 0 ? "ended" : "failed");
  if (theirs->call != mine->call)
    return mw_fail(MW_ERR_ARGUMENT, "cluster.%s: rank %d called %s instead; all ranks must make the same calls", name,
                   rank, call_names[theirs->call]);
  if (theirs->argument != mine->argument)
    return mw_fail(MW_ERR_ARGUMENT, "cluster.%s: ranks %d and %d name different %s", name, job.ranks.rank, rank,
                   mine->call == MW_CALL_ALL_REDUCE ? "reductions" : "roots");
  return MW_OK;
}

mw_status mw_meet(const mw_intent *intent, mw_meeting *meeting) {
  MW_TRY(mw_cluster_join(&meeting->rank, &meeting->size));
  if (job.has_left)
    return mw_fail(MW_ERR_ARGUMENT, "cluster.%s: this rank has left the job", call_names[intent->call]);
  if (job.transport)
    MW_TRY(mw_end_meeting(exchange_intents(intent, INFINITY)));
  else
    job.mine = *intent;
  for (int32_t rank = 0; rank < meeting->size; rank++)
    MW_TRY(check_agreement(intent, rank));
  meeting->intents = job.intents;
  meeting->transport = job.transport;
  return MW_OK;
}

/* The MPI plug-in: the only file that names MPI. */
#include "cluster/transport.h"
#include "core/module.h"

#include <mpi.h>
#include <stdlib.h>

/* MPI counts in ints, so long messages go in pieces. */
enum { PIECE_BYTES = 1 << 24 };

static MPI_Comm world, machine; /* our own, so that a host program's messages never meet ours */
static MPI_Request exchange;
static int started_by_host;

static mw_status check(int code) {
  if (code == MPI_SUCCESS)
    return MW_OK;
  char text[MPI_MAX_ERROR_STRING] = "";
  int length;
  MPI_Error_string(code, text, &length);
  return mw_fail(MW_ERR_IO, "MPI failed: %s", text);
}

static mw_status open_world(mw_ranks *ranks) {
  int threading;
  MW_TRY(check(MPI_Initialized(&started_by_host)));
  if (!started_by_host)
    MW_TRY(check(MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &threading)));
  MW_TRY(check(MPI_Comm_dup(MPI_COMM_WORLD, &world)));
  MW_TRY(check(MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN)));
  MW_TRY(check(MPI_Comm_split_type(world, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine)));
  MW_TRY(check(MPI_Comm_rank(world, &ranks->rank)));
  MW_TRY(check(MPI_Comm_size(world, &ranks->size)));
  MW_TRY(check(MPI_Comm_rank(machine, &ranks->local_rank)));
  return check(MPI_Comm_size(machine, &ranks->local_size));
}

static void close_world(void) {
  if (!started_by_host)
    MPI_Finalize();
}

/* mpirun ends a job by itself when a rank exits unfinished, and its report, unlike MPI_Abort's, is never lost. */
static void end_job(int status) {
  if (!getenv("OMPI_COMM_WORLD_SIZE"))
    MPI_Abort(MPI_COMM_WORLD, status);
}

static mw_status exchange_locally(const void *mine, void *all, int32_t bytes) {
  return check(MPI_Allgather(mine, bytes, MPI_BYTE, all, bytes, MPI_BYTE, machine));
}

static mw_status begin_exchange(const void *mine, void *all, int32_t bytes) {
  return check(MPI_Iallgather(mine, bytes, MPI_BYTE, all, bytes, MPI_BYTE, world, &exchange));
}

static mw_status poll_exchange(bool *done) {
  int finished = 0;
  MW_TRY(check(MPI_Test(&exchange, &finished, MPI_STATUS_IGNORE)));
  *done = finished;
  return MW_OK;
}

static int piece_at(int64_t at, int64_t bytes) {
  return (int)mw_min(PIECE_BYTES, bytes - at);
}

static mw_status broadcast_bytes(void *data, int64_t bytes, int32_t root) {
  for (int64_t at = 0; at < bytes; at += PIECE_BYTES)
    MW_TRY(check(MPI_Bcast((char *)data + at, piece_at(at, bytes), MPI_BYTE, root, world)));
  return MW_OK;
}

static mw_status send_bytes(const void *data, int64_t bytes, int32_t to) {
  for (int64_t at = 0; at < bytes; at += PIECE_BYTES)
    MW_TRY(check(MPI_Send((const char *)data + at, piece_at(at, bytes), MPI_BYTE, to, 0, world)));
  return MW_OK;
}

static mw_status receive_bytes(void *data, int64_t bytes, int32_t from) {
  for (int64_t at = 0; at < bytes; at += PIECE_BYTES)
    MW_TRY(check(MPI_Recv((char *)data + at, piece_at(at, bytes), MPI_BYTE, from, 0, world, MPI_STATUS_IGNORE)));
  return MW_OK;
}

static const mw_transport transport = {
    .open = open_world,
    .close = close_world,
    .end_job = end_job,
    .exchange_locally = exchange_locally,
    .begin_exchange = begin_exchange,
    .poll = poll_exchange,
    .broadcast = broadcast_bytes,
    .send = send_bytes,
    .receive = receive_bytes,
};

const void *const mw_module_table = &transport;

#include "cluster/launcher.h"

#include "core/error.h"

#include <stdlib.h>
#include <string.h>

static const char switch_name[] = "MOONWARP_CLUSTER";

static int32_t read_size(const char *name) {
  const char *text = getenv(name);
  long size = text ? strtol(text, NULL, 10) : 0;
  return size > 0 && size <= INT32_MAX ? (int32_t)size : MW_UNKNOWN_SIZE;
}

mw_status mw_launched_size(int32_t *size) {
  const char *setting = getenv(switch_name);
  bool is_set = setting && *setting;
  if (is_set && strcmp(setting, "off") != 0)
    return mw_fail(MW_ERR_ARGUMENT, "%s must be off or unset, got \"%s\"", switch_name, setting);

  /* mpirun comes first: inside an allocation its ranks also carry Slurm's variables, which count its daemons. */
  int32_t by_mpirun = read_size("OMPI_COMM_WORLD_SIZE"), by_pmi = read_size("PMI_SIZE");
  int32_t by_srun = read_size("SLURM_STEP_NUM_TASKS");
  *size = 1;
  if (is_set)
    return MW_OK;
  if (by_mpirun || by_pmi)
    *size = by_mpirun ? by_mpirun : by_pmi;
  else if (getenv("PMIX_RANK"))
    *size = by_srun;
  else if (by_srun > 1)
    return mw_fail(MW_ERR_ARGUMENT,
                   "srun started %d tasks without MPI, so each would do all the work; use srun --mpi=pmix or mpirun, "
                   "or set %s=off if they are meant to run apart",
                   by_srun, switch_name);
  return MW_OK;
}

void mw_hide_launcher_from_children(void) {
  setenv(switch_name, "off", 1);
}

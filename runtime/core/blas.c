#include "core/blas.h"

#include "binding/runtime.h"
#include "core/base.h"
#include "core/processor.h"

#include <cblas.h>
#include <stdlib.h>
#include <string.h>

/* Not every build of OpenBLAS has these. */
__attribute__((weak)) int blas_thread_shutdown_(void);
__attribute__((weak)) void gotoblas_dynamic_init(void);
__attribute__((weak)) void gotoblas_dynamic_quit(void);

/* OpenBLAS picks its kernels by model number, and gives a processor that is newer than itself those of 2004, which are
 * several times slower. Then we have it pick again, by name. That needs the environment, so it is done as we load. */
__attribute__((constructor)) static void choose_kernels(void) {
  const char *variable = "OPENBLAS_CORETYPE";
  if (!gotoblas_dynamic_init || !gotoblas_dynamic_quit || getenv(variable))
    return;
  if (strcmp(openblas_get_corename(), "Prescott") != 0 || !mw_processor_has_avx2())
    return;
  if (setenv(variable, mw_processor_has_avx512() ? "SkylakeX" : "Haswell", 0) != 0)
    return;
  gotoblas_dynamic_quit();
  gotoblas_dynamic_init();
  unsetenv(variable);
}

void mw_blas_use_one_thread(void) {
  openblas_set_num_threads(1);

  /* Its idle threads spin for a tenth of a second after it loads, on the cores that our first ops need. This ends them,
   * as it does itself before a fork; it starts them again if anyone asks for threads. */
  if (blas_thread_shutdown_)
    blas_thread_shutdown_();
}

const char *mw_cpu_blas(void) {
  return openblas_get_config();
}

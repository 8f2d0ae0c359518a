#include "core/blas.h"

#include "binding/runtime.h"
#include "core/base.h"
#include "core/processor.h"

#include <cblas.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

/* OpenBLAS's largest buffer, with some to spare, and as many as its table always has room for. */
enum { BUFFER_BYTES = 130 << 20, MOST_BUFFERS = 50 };

/* Not every build of OpenBLAS has these. */
__attribute__((weak)) int blas_thread_shutdown_(void);
__attribute__((weak)) void *blas_memory_alloc(int position);
__attribute__((weak)) void blas_memory_free(void *buffer);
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

/* `ulimit -v` or `ulimit -d`, whichever is less. */
static rlim_t address_limit(void) {
  struct rlimit all = {.rlim_cur = RLIM_INFINITY}, data = all;
  getrlimit(RLIMIT_AS, &all);
  getrlimit(RLIMIT_DATA, &data);
  return all.rlim_cur < data.rlim_cur ? all.rlim_cur : data.rlim_cur;
}

static bool has_room_for_buffer(void) {
  void *trial = mmap(NULL, BUFFER_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return trial != MAP_FAILED && munmap(trial, BUFFER_BYTES) == 0;
}

int mw_blas_make_room(int threads) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  static int mapped;
  rlim_t limit = address_limit();
  if (limit == RLIM_INFINITY || !blas_memory_alloc || !blas_memory_free)
    return threads;

  /* Three quarters of the space are left to the data. A buffer that is given back stays mapped. */
  int wanted = (int)mw_min(mw_min(threads, MOST_BUFFERS), mw_max(1, (int64_t)(limit / 4 / BUFFER_BYTES))), count = 0;
  void *held[MOST_BUFFERS];
  pthread_mutex_lock(&lock);
  while (mapped < wanted && count < wanted && has_room_for_buffer())
    held[count++] = blas_memory_alloc(0);
  mapped = (int)mw_max(mapped, count);
  while (count > 0)
    blas_memory_free(held[--count]);
  threads = (int)mw_min(threads, mapped);
  pthread_mutex_unlock(&lock);
  return threads;
}

const char *mw_cpu_blas(void) {
  return openblas_get_config();
}

#include "io/child.h"

#include "core/pool.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

mw_status mw_wait_for_child(pid_t child, int *result) {
  *result = 0;
  while (waitpid(child, result, WNOHANG) == 0) {
    if (mw_interrupted())
      kill(child, SIGKILL);
    usleep(500);
  }
  return mw_check_interrupt();
}

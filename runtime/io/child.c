#include "io/child.h"

#include "core/error.h"
#include "core/pool.h"
#include "moonwarp/runtime.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/time.h>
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

void mw_child_allow_time_for(int64_t bytes) {
  time_t seconds = 5 + bytes / 100000; /* several times what the best compression needs */
  setitimer(ITIMER_PROF, &(struct itimerval){.it_value = {.tv_sec = seconds}}, NULL);
}

struct rlimit mw_child_allow_memory(double bytes) {
  struct rlimit before;
  getrlimit(RLIMIT_DATA, &before);
  long data_pages;
  FILE *sizes = fopen("/proc/self/statm", "re");
  if (sizes && fscanf(sizes, "%*d %*d %*d %*d %*d %ld", &data_pages) == 1) {
    double most = (double)data_pages * (double)getpagesize() + bytes;
    if (most < (double)before.rlim_cur)
      setrlimit(RLIMIT_DATA, &(struct rlimit){(rlim_t)most, before.rlim_max});
  }
  if (sizes)
    fclose(sizes);
  return before;
}

void mw_child_keep_silent(void) {
  static const int fatal[] = {SIGABRT, SIGSEGV, SIGBUS, SIGFPE, SIGPROF};
  for (int i = 0; i < MW_LENGTH(fatal); i++)
    signal(fatal[i], SIG_DFL);
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  int nowhere = open("/dev/null", O_WRONLY);
  dup2(nowhere, STDOUT_FILENO);
  dup2(nowhere, STDERR_FILENO);
}

static void send_bytes(int pipe, const void *bytes, int64_t count) {
  for (int64_t done = 0; done < count;) {
    int64_t sent = write(pipe, (const char *)bytes + done, count - done);
    if (sent < 0 && errno != EINTR)
      _exit(1);
    done += mw_max(sent, 0);
  }
}

void mw_child_send(int pipe, const void *answer, int64_t bytes) {
  send_bytes(pipe, &(mw_status){MW_OK}, sizeof(mw_status));
  send_bytes(pipe, answer, bytes);
}

static _Noreturn void serve(int64_t first, int64_t step, int64_t tasks, mw_child_task *run, const void *context,
                            int pipe) {
  pipe = fcntl(pipe, F_DUPFD, STDERR_FILENO + 1);
  mw_child_keep_silent();
  mw_status status = MW_OK;
  for (int64_t task = first; task < tasks && status == MW_OK; task += step)
    status = run(context, task, pipe);
  if (status != MW_OK) {
    char message[MW_MESSAGE_BYTES] = "";
    snprintf(message, sizeof message, "%s", mw_last_error());
    send_bytes(pipe, &status, sizeof status);
    send_bytes(pipe, message, sizeof message);
  }
  _exit(0);
}

mw_status mw_children_start(const char *path, int64_t tasks, mw_child_task *run, const void *context,
                            mw_children *children) {
  enum { TASKS_WORTH_A_CHILD = 8, PIPE_BYTES = 1 << 20 };
  int32_t threads;
  MW_TRY(mw_get_threads(&threads));
  int64_t wanted = mw_min(mw_min(threads, MW_MOST_CHILDREN), mw_ceil_div(tasks, TASKS_WORTH_A_CHILD));
  while (children->count < wanted) {
    int ends[2], own = children->count;
    if (pipe2(ends, O_CLOEXEC) != 0)
      return mw_fail(MW_ERR_IO, "cannot read %s: %s", path, strerror(errno));
    fcntl(ends[0], F_SETPIPE_SZ, PIPE_BYTES);
    children->count++;
    children->pipes[own] = ends[0];
    children->ids[own] = fork();
    if (children->ids[own] == 0) {
      for (int i = 0; i <= own; i++) /* so that a write fails once the parent is gone */
        close(children->pipes[i]);
      serve(own, wanted, tasks, run, context, ends[1]);
    }
    int problem = errno;
    close(ends[1]);
    if (children->ids[own] < 0)
      return mw_fail(MW_ERR_IO, "cannot read %s: no process can be started for it: %s", path, strerror(problem));
  }
  return MW_OK;
}

void mw_children_end(mw_children *children) {
  for (int i = 0; i < children->count; i++) {
    close(children->pipes[i]);
    if (children->ids[i] < 0 || waitpid(children->ids[i], NULL, WNOHANG) != 0)
      continue;
    kill(children->ids[i], SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(children->ids[i], NULL, 0));
  }
}

static mw_status receive_bytes(int pipe, const char *path, void *into, int64_t count) {
  enum { PATIENCE_MS = 50 };
  for (int64_t done = 0; done < count;) {
    bool is_ready = poll(&(struct pollfd){.fd = pipe, .events = POLLIN}, 1, PATIENCE_MS) > 0;
    MW_TRY(mw_check_interrupt());
    if (!is_ready)
      continue;
    int64_t got = TEMP_FAILURE_RETRY(read(pipe, (char *)into + done, count - done));
    if (got <= 0)
      return mw_fail(MW_ERR_FORMAT, "%s is cut short or damaged: the library for its format breaks down on it", path);
    done += got;
  }
  return MW_OK;
}

mw_status mw_children_receive(const mw_children *children, int64_t task, const char *path, void *into, int64_t bytes) {
  int pipe = children->pipes[task % children->count];
  mw_status status;
  MW_TRY(receive_bytes(pipe, path, &status, sizeof status));
  if (status == MW_OK)
    return receive_bytes(pipe, path, into, bytes);
  char message[MW_MESSAGE_BYTES];
  MW_TRY(receive_bytes(pipe, path, message, sizeof message));
  return mw_fail(status, "%s", message);
}

#include "io/file.h"

#include "binding/files.h"
#include "core/check.h"
#include "core/pool.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Long transfers go in pieces, so that Ctrl-C is noticed. */
enum { PIECE = 16 << 20 };

static mw_status fail_to(const char *verb, const char *path) {
  return mw_fail(MW_ERR_IO, "cannot %s %s: %s", verb, path, strerror(errno));
}

bool mw_ends_with(const char *path, const char *ending) {
  size_t length = strlen(path), ending_length = strlen(ending);
  return length >= ending_length && strcasecmp(path + length - ending_length, ending) == 0;
}

mw_status mw_blame_file(mw_status status, const char *path, const char *other) {
  if ((status != MW_ERR_IO && status != MW_ERR_FORMAT) || strcmp(path, other) == 0)
    return status;
  return mw_fail(status, "%s: %s", path, mw_last_error());
}

mw_status mw_source_expect(const mw_source *source, int64_t bytes) {
  if (bytes >= 0 && bytes <= source->remaining)
    return MW_OK;
  if (source->is_bound)
    return mw_fail(MW_ERR_FORMAT, "%s is cut short or damaged: it is too small to hold the %s that it claims",
                   source->name, mw_bytes_text((double)bytes).text);
  return mw_fail(MW_ERR_FORMAT, "%s is cut short: %" PRId64 " more bytes are needed and %" PRId64 " are left",
                 source->name, bytes, source->remaining);
}

mw_status mw_source_read(mw_source *source, void *into, int64_t bytes) {
  MW_TRY(mw_source_expect(source, bytes));
  for (int64_t done = 0, count; done < bytes; done += count, source->remaining -= count) {
    MW_TRY(mw_check_interrupt());
    count = source->read(source, (char *)into + done, mw_min(bytes - done, PIECE));
    if (count <= 0)
      MW_TRY(mw_check_interrupt()); /* a source that reads from another may have failed for that */
    if (count <= 0)
      return count < 0 ? MW_ERR_IO : mw_fail(MW_ERR_FORMAT, "%s is cut short", source->name);
  }
  return MW_OK;
}

mw_status mw_source_skip(mw_source *source, int64_t bytes) {
  char spare[1 << 14];
  MW_TRY(mw_source_expect(source, bytes));
  for (; bytes > 0; bytes -= sizeof spare)
    MW_TRY(mw_source_read(source, spare, mw_min(bytes, sizeof spare)));
  return MW_OK;
}

static int64_t read_file(mw_source *source, void *into, int64_t bytes) {
  int64_t count = read(((mw_input *)source)->descriptor, into, bytes);
  if (count < 0)
    fail_to("read", source->name);
  return count;
}

mw_status mw_input_open(const char *path, mw_input *input) {
  struct stat facts;
  input->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (input->descriptor < 0 || fstat(input->descriptor, &facts) != 0)
    return fail_to("read", path);
  if (!S_ISREG(facts.st_mode))
    return mw_fail(MW_ERR_IO, "cannot read %s: it is %s", path,
                   S_ISDIR(facts.st_mode) ? "a folder" : "not a plain file");
  input->source = (mw_source){.name = path, .remaining = facts.st_size, .read = read_file};
  return MW_OK;
}

void mw_input_close(mw_input *input) {
  if (input->descriptor >= 0)
    close(input->descriptor);
  input->descriptor = -1;
}

mw_status mw_input_move(mw_input *input, int64_t bytes) {
  MW_TRY(mw_source_expect(&input->source, mw_max(bytes, 0)));
  if (lseek(input->descriptor, bytes, SEEK_CUR) < 0)
    return fail_to("read", input->source.name);
  input->source.remaining -= bytes;
  return MW_OK;
}

bool mw_input_starts_with(const mw_input *input, const char *magic) {
  char start[16];
  int64_t length = mw_min((int64_t)strlen(magic), sizeof start);
  return pread(input->descriptor, start, length, 0) == length && memcmp(start, magic, length) == 0;
}

static mw_status open_temporary(mw_output *output) {
  static atomic_uint serial;
  const char *slash = strrchr(output->target, '/');
  int folder_length = slash ? (int)(slash + 1 - output->target) : 0;
  do {
    snprintf(output->temporary, sizeof output->temporary, "%.*s.moonwarp-%d-%u.part", folder_length, output->target,
             (int)getpid(), serial++);
    output->descriptor = open(output->temporary, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  } while (output->descriptor < 0 && errno == EEXIST);
  if (output->descriptor >= 0)
    return MW_OK;
  output->temporary[0] = '\0';
  return fail_to("write", output->path);
}

mw_status mw_output_open(const char *path, mw_output *output) {
  if (strlen(path) > PATH_MAX - 64)
    return mw_fail(MW_ERR_IO, "cannot write %.80s...: the name is too long", path);
  output->path = path;
  struct stat old;
  bool exists = stat(path, &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {
    output->descriptor = open(path, O_WRONLY | O_CLOEXEC);
    return output->descriptor >= 0 ? MW_OK : fail_to("write", path);
  }
  if (exists && access(path, W_OK) != 0)
    return fail_to("write", path);
  if (exists && !(old.st_mode & 0222)) /* access lets root pass */
    return mw_fail(MW_ERR_IO, "cannot write %s: %s", path, strerror(EACCES));
  if (!exists || !realpath(path, output->target))
    snprintf(output->target, sizeof output->target, "%s", path);
  MW_TRY(open_temporary(output));
  if (exists)
    fchmod(output->descriptor, old.st_mode & 0777);
  return MW_OK;
}

mw_status mw_output_write(mw_output *output, const void *bytes, int64_t count) {
  for (int64_t done = 0; done < count;) {
    MW_TRY(mw_check_interrupt());
    int64_t written = write(output->descriptor, (const char *)bytes + done, mw_min(count - done, PIECE));
    if (written < 0 && errno != EINTR)
      return fail_to("write", output->path);
    done += mw_max(written, 0);
  }
  return MW_OK;
}

mw_status mw_output_commit(mw_output *output) {
  int closed = close(output->descriptor);
  output->descriptor = -1;
  if (closed != 0 || (output->temporary[0] && rename(output->temporary, output->target) != 0))
    return fail_to("write", output->path);
  output->temporary[0] = '\0';
  return MW_OK;
}

void mw_output_discard(mw_output *output) {
  if (output->descriptor >= 0)
    close(output->descriptor);
  if (output->temporary[0])
    unlink(output->temporary);
  output->descriptor = -1;
  output->temporary[0] = '\0';
}

mw_status mw_file_write(const char *path, const void *bytes, size_t count) {
  MW_REQUIRE(path);
  if (count > 0)
    MW_REQUIRE(bytes);
  MW_OUTPUT(file);
  MW_TRY(mw_output_open(path, &file));
  MW_TRY(mw_output_write(&file, bytes, (int64_t)count));
  return mw_output_commit(&file);
}

mw_status mw_folder_create(const char *path) {
  MW_REQUIRE(path);
  char partial[PATH_MAX];
  if (!*path || snprintf(partial, sizeof partial, "%s/", path) >= (int)sizeof partial)
    return mw_fail(MW_ERR_IO, "cannot create the folder \"%.80s\": the name is empty or too long", path);
  for (char *slash = strchr(partial + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
    struct stat facts;
    *slash = '\0';
    if (mkdir(partial, 0777) != 0) {
      int reason = errno;
      if (stat(partial, &facts) != 0 || !S_ISDIR(facts.st_mode))
        return mw_fail(MW_ERR_IO, "cannot create the folder %s: %s", partial, strerror(reason));
    }
    *slash = '/';
  }
  return MW_OK;
}

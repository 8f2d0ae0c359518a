/* DICOM, which dcm2niix turns into NIfTI in a folder of our own. No shell is involved. */
#include "io/child.h"
#include "io/images/format.h"
#include "io/images/header.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char log_name[] = "log";

/* dcm2niix often goes on, and succeeds, after saying these. */
static const struct {
  const char *words, *meaning;
} bad_signs[] = {
    {"Interslice distance varies", "a slice is missing, or the slices are unevenly spaced"},
    {"Missing images", "a slice is missing"},
    {"not divisible", "a slice is missing"},
    {"not large enough", "a file is cut short"},
    {"Unable to find any DICOM", "there are no DICOM images"},
    {"No valid DICOM", "there are no DICOM images"},
    {"Error", "the conversion failed"},
};

typedef struct workspace {
  char path[PATH_MAX - NAME_MAX - 2];
} workspace;

static void path_in(const workspace *folder, const char *name, char path[PATH_MAX]) {
  snprintf(path, PATH_MAX, "%s/%.*s", folder->path, NAME_MAX, name);
}

static mw_status open_workspace(const char *path, workspace *folder) {
  const char *parent = getenv("TMPDIR");
  parent = parent && *parent == '/' ? parent : "/tmp";
  snprintf(folder->path, sizeof folder->path, "%s/moonwarp-XXXXXX", parent);
  if (mkdtemp(folder->path))
    return MW_OK;
  folder->path[0] = '\0';
  return mw_fail(MW_ERR_IO, "cannot read %s: no folder can be made in %s: %s", path, parent, strerror(errno));
}

static void remove_workspace(workspace *folder) {
  DIR *entries = folder->path[0] ? opendir(folder->path) : NULL;
  if (!entries)
    return;
  for (struct dirent *entry; (entry = readdir(entries));)
    unlinkat(dirfd(entries), entry->d_name, 0);
  closedir(entries);
  rmdir(folder->path);
}

static mw_status convert(const char *path, workspace *folder, int *exit_code) {
  char input[PATH_MAX], log[PATH_MAX];
  struct stat facts;
  if (!realpath(path, input) || stat(input, &facts) != 0) /* an absolute name cannot be taken for an option */
    return mw_fail(MW_ERR_IO, "cannot read %s: %s", path, strerror(errno));
  char *single = S_ISDIR(facts.st_mode) ? "n" : "y";
  /* No user's defaults, no side files, no gzip; the files are named by series. */
  char *words[] = {"dcm2niix", "-g", "i",  "-b", "n",          "-z",  "n", "-s",
                   single,     "-f", "%s", "-o", folder->path, input, NULL};
  path_in(folder, log_name, log);

  posix_spawn_file_actions_t streams;
  posix_spawn_file_actions_init(&streams);
  posix_spawn_file_actions_addopen(&streams, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&streams, STDOUT_FILENO, log, O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&streams, STDOUT_FILENO, STDERR_FILENO);
  pid_t child;
  int code = posix_spawnp(&child, words[0], &streams, NULL, words, environ);
  posix_spawn_file_actions_destroy(&streams);
  if (code != 0)
    return mw_fail(MW_ERR_IO, "cannot read %s: DICOM needs the program dcm2niix on the PATH: %s", path, strerror(code));
  return mw_wait_for_child(child, exit_code);
}

static mw_status check_log(const char *path, const workspace *folder) {
  MW_INPUT(log);
  char name[PATH_MAX];
  path_in(folder, log_name, name);
  MW_TRY(mw_input_open(name, &log));
  for (mw_line line; log.source.remaining > 0;) {
    MW_TRY(mw_read_line(&log, &line));
    size_t before_names = strcspn(line.text, "/");
    for (char *at = line.text; *at; at++)
      *at = iscntrl((unsigned char)*at) ? ' ' : *at;
    for (int i = 0; i < MW_LENGTH(bad_signs); i++)
      if (memmem(line.text, before_names, bad_signs[i].words, strlen(bad_signs[i].words)))
        return mw_fail(MW_ERR_FORMAT, "cannot read %s as DICOM: %s (dcm2niix: %.300s)", path, bad_signs[i].meaning,
                       line.text);
  }
  return MW_OK;
}

/* A scan from a tilted gantry comes twice, and only the resampled copy has the right shape. A diffusion series may
 * come with its derived ADC map. */
static mw_status find_result(const char *path, const workspace *folder, char result[PATH_MAX]) {
  int count = 0;
  bool is_tilted = false;
  DIR *entries = opendir(folder->path);
  for (struct dirent *entry; entries && (entry = readdir(entries));) {
    if (!mw_ends_with(entry->d_name, ".nii") || strstr(entry->d_name, "_ADC"))
      continue;
    bool is_resampled = strstr(entry->d_name, "_Tilt_") != NULL;
    if (is_resampled || !is_tilted)
      path_in(folder, entry->d_name, result);
    is_tilted |= is_resampled;
    count += !is_resampled;
  }
  if (entries)
    closedir(entries);
  if (count != 1)
    return mw_fail(MW_ERR_FORMAT, "%s holds %d DICOM series or echoes; give a folder that holds one", path, count);
  if (is_tilted)
    mw_warn("%s is from a tilted gantry: dcm2niix has resampled it, and may misplace it by a few voxels", path);
  return MW_OK;
}

mw_status mw_dicom_read(const char *path, const mw_image_options *options, mw_image *image) {
  __attribute__((cleanup(remove_workspace))) workspace folder = {""};
  char result[PATH_MAX];
  int exit_code = 0;
  MW_TRY(open_workspace(path, &folder));
  MW_TRY(convert(path, &folder, &exit_code));
  MW_TRY(check_log(path, &folder));
  if (exit_code != 0)
    return mw_fail(MW_ERR_FORMAT, "cannot read %s as DICOM: dcm2niix failed, and gave no reason", path);
  MW_TRY(find_result(path, &folder, result));
  return mw_blame_file(mw_nifti_read(result, options, image), path, result);
}

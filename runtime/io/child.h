/* Other processes that read a file for us. */
#ifndef MW_IO_CHILD_H
#define MW_IO_CHILD_H

#include "core/base.h"

#include <sys/types.h>

/* `*result` is waitpid's, or 0 if the program does not let us know. Ctrl-C ends the child. */
mw_status mw_wait_for_child(pid_t child, int *result);

#endif

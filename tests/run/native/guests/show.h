/* What the guests share: the usual headers, and a way to print a call with its result. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

static inline void show(const char *text, long result) {
    printf("%s = %ld %s\n", text, result, result == -1 ? strerror(errno) : "");
}

#define SHOW(call) show(#call, (long)(call))
#define READ_WRITE (PROT_READ | PROT_WRITE)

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
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static inline void show(const char *text, long result) {
    printf("%s = %ld %s\n", text, result, result == -1 ? strerror(errno) : "");
}

#define SHOW(call) show(#call, (long)(call))
#define READ_WRITE (PROT_READ | PROT_WRITE)

/* Runs the statements in a child process, which then exits, and gives its id. */
#define IN_CHILD(...)                                                                                                  \
    ({                                                                                                                 \
        fflush(stdout);                                                                                                \
        pid_t new_child = fork();                                                                                      \
        if (new_child == 0) {                                                                                          \
            __VA_ARGS__;                                                                                               \
            exit(0);                                                                                                   \
        }                                                                                                              \
        new_child;                                                                                                     \
    })

/* Waits for a change in a child, and gives the status word without the bit for a core dump. */
static inline int status_of(pid_t child, int options) {
    int status = -1;
    while (waitpid(child, &status, options) == -1 && errno == EINTR) {}
    return WIFSIGNALED(status) ? status & ~0x80 : status;
}

static inline void nap(void) {
    usleep(20000);
}

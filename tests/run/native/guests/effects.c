/* Calls whose success alone proves nothing: each is followed by a look at what it should have done. */
#include "show.h"
#include <pthread.h>
#include <sched.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <x86intrin.h>

static struct stat status(const char *path) {
    struct stat found = {0};
    stat(path, &found);
    return found;
}

static void files(void) {
    int fd = open("file", O_RDWR | O_CREAT | O_TRUNC, 0600);
    SHOW(fallocate(fd, 0, 100, 900) + status("file").st_size);
    SHOW(fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, 5000) + fallocate(fd, 0, 0, 10) + status("file").st_size);
    char name[32];
    sprintf(name, "/proc/self/fd/%d", fd);
    SHOW(unlink("file") + close(open(name, O_WRONLY | O_TRUNC)) + status(name).st_size);

    SHOW(mkdir("shared", 0755) + chmod("shared", 03775) + status("shared").st_mode);
    SHOW(mkdir("shared/inner", 0700) + status("shared/inner").st_mode);
    SHOW(rmdir("shared/inner") + rmdir("shared"));

    int ends[2];
    struct stat of_pipe = {0};
    SHOW(pipe(ends) + fchmod(ends[0], 0640) + fstat(ends[0], &of_pipe));
    SHOW(of_pipe.st_mode);
}

static int old_pipe[2];

static void *read_one(void *byte) {
    return (void *)read(old_pipe[0], byte, 1);
}

static void reused_descriptor(void) {
    char byte = 0;
    int new_pipe[2];
    pthread_t reader;
    if (pipe(old_pipe) || pipe(new_pipe) || pthread_create(&reader, NULL, read_one, &byte)) exit(1);
    usleep(300000);
    SHOW(dup2(new_pipe[0], old_pipe[0]) == old_pipe[0]);
    SHOW(write(new_pipe[1], "n", 1) + write(old_pipe[1], "o", 1));
    SHOW(pthread_join(reader, NULL) + byte);
    signal(SIGPIPE, SIG_IGN);
    SHOW(write(old_pipe[1], "o", 1));
}

static void write_past_limit(void) {
    int fd = open("limited", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    unlink("limited");
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){6, 6});
    dprintf(1, "cut short to %zd\n", write(fd, "0123456789", 10));
    exit(write(fd, "!", 1));
}

static void spin_past_limit(void) {
    static char scratch[1 << 16];
    setrlimit(RLIMIT_CPU, &(struct rlimit){1, 5});
    for (;;) __asm__ volatile("mov %0, %%rdi; mov $65536, %%ecx; rep stosb" : : "r"(scratch) : "rdi", "rcx", "memory");
}

static void settings(void) {
    SHOW(personality(ADDR_NO_RANDOMIZE) >= 0 && personality(0xffffffff) == ADDR_NO_RANDOMIZE);
    SHOW(prctl(PR_SET_TIMERSLACK, 1234) + prctl(PR_GET_TIMERSLACK));
    SHOW(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) + prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0));
    SHOW(prctl(PR_SET_DUMPABLE, 0) + prctl(PR_GET_DUMPABLE));
    SHOW(sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0}) + sched_getscheduler(0));
    int before = getpriority(PRIO_PROCESS, 0);
    pid_t child = IN_CHILD(pause());
    SHOW(setpriority(PRIO_PROCESS, child, 19) + getpriority(PRIO_PROCESS, child));
    SHOW(getpriority(PRIO_PROCESS, 0) == before);
    SHOW(kill(child, SIGKILL) + status_of(child, 0));
    SHOW(syscall(SYS_mlock, 4096, 1));
    SHOW(status_of(IN_CHILD(write_past_limit()), 0));
    SHOW(status_of(IN_CHILD(spin_past_limit()), 0));
}

int main(void) {
    files();
    reused_descriptor();
    settings();
    unsigned long long before = __rdtsc();
    nap();
    SHOW(__rdtsc() - before > 10000000);
}

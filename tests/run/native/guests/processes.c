#include <spawn.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "show.h"

static void write_file(const char *name, const char *text, int mode) {
    int fd = open(name, O_WRONLY | O_CREAT | O_TRUNC, mode);
    if (write(fd, text, strlen(text)) < 0 || close(fd) < 0) abort();
}

static void memory_and_files(void) {
    static int private = 1;
    int *shared = mmap(NULL, 4096, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0), fd = open("guest", O_RDONLY);
    SHOW(status_of(IN_CHILD(private = 2; *shared = 3; lseek(fd, 4, SEEK_SET); close(fd); exit(300)), 0));
    printf("%d %d %ld\n", private, *shared, (long)lseek(fd, 0, SEEK_CUR));
    static volatile int borrowed;
    pid_t child = vfork();
    if (child == 0) {
        borrowed = 9;
        _exit(1);
    }
    SHOW(borrowed);
    SHOW(status_of(child, 0));
    SHOW(wait(NULL));
}

static void executing(void) {
    char *arguments[] = {"name", "two words", NULL}, *environment[] = {"ONLY=this", NULL};
    write_file("script", "#!./guest  one  argument \n", 0700);
    write_file("nested", "#!./script\n", 0700);
    write_file("circle", "#!./circle\n", 0700);
    write_file("orphan", "#!./absent\n", 0700);
    write_file("text", "echo\n", 0700);
    write_file("plain", "#!./guest\n", 0600);
    const char *names[] = {"circle", "orphan", "text", "plain", "absent", ".", "guest/x"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) show(names[i], execve(names[i], arguments, environment));
    static char long_word[200000];
    SHOW(execl("guest", memset(long_word, 'x', sizeof long_word - 1), NULL));
    signal(SIGINT, exit);
    signal(SIGQUIT, SIG_IGN);
    SHOW(dup2(1, 20) + dup3(1, 21, O_CLOEXEC));
    SHOW(status_of(IN_CHILD(execve("./nested", arguments, environment)), 0));
    SHOW(status_of(IN_CHILD(fexecve(open("guest", O_RDONLY), arguments, environment)), 0));
    pid_t child;
    SHOW(posix_spawn(&child, "absent", NULL, NULL, arguments, environment));
    fflush(stdout);
    int error = posix_spawn(&child, "guest", NULL, NULL, arguments, environment);
    SHOW(error + status_of(child, 0));
    SHOW(unlink("script") + unlink("nested") + unlink("circle") + unlink("orphan") + unlink("text") + unlink("plain"));
}

static int describe(char **argv) {
    while (*argv) printf("[%s] ", *argv++);
    printf("%s, handlers %d %d, descriptors %d %d\n", environ[0], signal(SIGINT, SIG_DFL) == SIG_DFL,
           signal(SIGQUIT, SIG_DFL) == SIG_IGN, fcntl(20, F_GETFD), fcntl(21, F_GETFD));
    return 3;
}

static void stopping(void) {
    sigset_t set;
    siginfo_t info;
    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    sigprocmask(SIG_BLOCK, &set, NULL);
    pid_t child = IN_CHILD(raise(SIGSTOP); for (;;) pause());
    SHOW(sigwaitinfo(&set, &info));
    printf("%d %d %d\n", info.si_code, info.si_status, info.si_pid == child);
    SHOW(waitpid(child, NULL, WNOHANG));
    SHOW(status_of(child, WUNTRACED));
    SHOW(kill(child, SIGCONT));
    SHOW(status_of(child, WCONTINUED));
    SHOW(kill(child, SIGTERM));
    SHOW(waitid(P_PID, child, &info, WEXITED | WNOWAIT));
    printf("%d %d %d\n", info.si_code, info.si_status, kill(child, 0));
    SHOW(status_of(child, 0));
    SHOW(kill(child, 0));
    sigprocmask(SIG_UNBLOCK, &set, NULL);

    /* A stop does not interrupt a call, and SIGKILL needs no SIGCONT. */
    int ends[2];
    SHOW(pipe(ends));
    child = IN_CHILD(char byte; exit(read(ends[0], &byte, 1)));
    nap();
    SHOW(kill(child, SIGSTOP) + status_of(child, WUNTRACED));
    SHOW(kill(child, SIGCONT) + write(ends[1], "x", 1));
    SHOW(status_of(child, 0));
    child = IN_CHILD(raise(SIGSTOP));
    SHOW(status_of(child, WUNTRACED));
    SHOW(kill(child, SIGKILL));
    SHOW(status_of(child, 0));
    signal(SIGCHLD, SIG_IGN);
    IN_CHILD(nap());
    SHOW(wait(NULL));
    signal(SIGCHLD, SIG_DFL);
}

static void groups(void) {
    pid_t leader = IN_CHILD(pause()), member = IN_CHILD(pause());
    SHOW(setpgid(member, leader));
    SHOW(setpgid(leader, 0));
    SHOW(setpgid(member, leader));
    SHOW(getpgid(member) == leader && getsid(member) == getsid(0));
    SHOW(kill(-leader, SIGUSR2));
    SHOW(status_of(-leader, 0) + status_of(-leader, 0));
    SHOW(kill(-leader, 0));
    SHOW(status_of(IN_CHILD(SHOW(setsid() == getpid()); SHOW(setsid()); SHOW(setpgid(0, 0)); raise(SIGTSTP)), 0));
    SHOW(prctl(PR_SET_CHILD_SUBREAPER, 1));
    pid_t self = getpid();
    SHOW(status_of(IN_CHILD(IN_CHILD(while (getppid() != self) nap(); exit(5))), 0));
    SHOW(status_of(-1, 0));
}

static void locks(void) {
    int fd = open("locked", O_RDWR | O_CREAT, 0600);
    struct flock lock = {.l_type = F_WRLCK, .l_start = 10, .l_len = 20};
    struct flock hole = {.l_type = F_UNLCK, .l_start = 15, .l_len = 5};
    SHOW(fcntl(fd, F_SETLK, &lock) + fcntl(fd, F_SETLK, &hole) + flock(fd, LOCK_SH));
    pid_t child = IN_CHILD({
        int other = open("locked", O_RDWR);
        hole.l_type = F_RDLCK;
        SHOW(fcntl(other, F_SETLK, &hole));
        SHOW(fcntl(other, F_SETLK, &lock));
        SHOW(fcntl(other, F_GETLK, &lock));
        printf("%d %ld %ld %d\n", lock.l_type, (long)lock.l_start, (long)lock.l_len, lock.l_pid == getppid());
        SHOW(flock(other, LOCK_EX | LOCK_NB));
        raise(SIGSTOP);
        SHOW(fcntl(other, F_SETLKW, &lock));
        SHOW(flock(other, LOCK_EX));
    });
    int stop = status_of(child, WUNTRACED);
    kill(child, SIGCONT);
    nap();
    close(open("locked", O_RDONLY));
    nap();
    flock(fd, LOCK_UN);
    SHOW(stop + status_of(child, 0) + unlink("locked"));
}

static void named_pipes(void) {
    struct stat status;
    char text[8] = "";
    SHOW(mkfifo("fifo", 0600) + stat("fifo", &status));
    SHOW(S_ISFIFO(status.st_mode));
    SHOW(open("fifo", O_WRONLY | O_NONBLOCK));
    pid_t child = IN_CHILD(write_file("fifo", "hello", 0));
    int fd = open("fifo", O_RDONLY);
    SHOW(status_of(child, 0));
    SHOW(read(fd, text, sizeof text));
    SHOW(read(fd, text, sizeof text));
    SHOW(unlink("fifo"));
}

static void processor_time(void) {
    struct rusage usage;
    pid_t child = IN_CHILD(while (clock() < CLOCKS_PER_SEC / 50) for (volatile int i = 0; i < 100000; i++) {});
    SHOW(wait4(child, NULL, 0, &usage) == child);
    SHOW(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec >= 19000);
}

int main(int argc, char **argv) {
    if (argc > 1) return describe(argv);
    memory_and_files();
    executing();
    stopping();
    groups();
    locks();
    named_pipes();
    processor_time();
}

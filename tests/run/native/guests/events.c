#include <stdint.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>

#include "show.h"

static const struct itimerspec soon = {.it_value = {0, 10000000}};

static int watch(int epoll, int operation, int fd, uint32_t events) {
    return epoll_ctl(epoll, operation, fd, &(struct epoll_event){events, {.u64 = 77}});
}

/* The events of the one file that is ready, or zero. */
static int events_of(int epoll, int timeout) {
    struct epoll_event found[2];
    int count = epoll_wait(epoll, found, 2, timeout);
    return count == 1 && found[0].data.u64 == 77 ? (int)found[0].events : -count;
}

static void triggers(void) {
    int epoll = epoll_create1(EPOLL_CLOEXEC), outer = epoll_create(1), ends[2];
    char byte;
    SHOW(pipe(ends) + watch(epoll, EPOLL_CTL_ADD, ends[0], EPOLLIN) + watch(outer, EPOLL_CTL_ADD, epoll, EPOLLIN));
    SHOW(watch(epoll, EPOLL_CTL_ADD, ends[0], EPOLLIN));
    SHOW(watch(epoll, EPOLL_CTL_MOD, ends[1], EPOLLIN));
    SHOW(watch(epoll, EPOLL_CTL_ADD, open("guest", O_RDONLY), EPOLLIN));
    SHOW(watch(epoll, EPOLL_CTL_ADD, outer, EPOLLIN));
    SHOW(events_of(epoll, 5));
    pid_t child = IN_CHILD(nap(); exit(write(ends[1], "abc", 3)));
    SHOW(events_of(outer, -1) + status_of(child, 0));
    for (int mode = 0; mode < 3; mode++) {
        watch(epoll, EPOLL_CTL_MOD, ends[0], EPOLLIN | (uint32_t[]){0, EPOLLET, EPOLLONESHOT}[mode]);
        SHOW(events_of(epoll, 0));
        SHOW(read(ends[0], &byte, 1));
        SHOW(events_of(epoll, 0));
        SHOW(write(ends[1], "d", 1));
        SHOW(events_of(epoll, 0));
    }
    SHOW(watch(epoll, EPOLL_CTL_MOD, ends[0], EPOLLIN) + close(ends[1]));
    SHOW(events_of(epoll, 0));
    SHOW(close(ends[0]));
    SHOW(events_of(epoll, 0));
}

static long count_in(int fd) {
    uint64_t count;
    return read(fd, &count, sizeof count) == -1 ? -1 : (long)count;
}

static void counters(void) {
    int counter = eventfd(2, EFD_NONBLOCK), semaphore = eventfd(0, EFD_SEMAPHORE);
    SHOW(eventfd_write(counter, 3));
    SHOW(count_in(counter));
    SHOW(count_in(counter));
    SHOW(write(counter, "x", 1));
    SHOW(eventfd_write(counter, UINT64_MAX - 1));
    SHOW(eventfd_write(counter, 1));
    pid_t child = IN_CHILD(nap(); eventfd_write(semaphore, 2));
    SHOW(count_in(semaphore) + count_in(semaphore) + status_of(child, 0));

    int timer = timerfd_create(CLOCK_MONOTONIC, 0);
    struct itimerspec left;
    SHOW(timerfd_settime(timer, 0, &soon, NULL));
    SHOW(poll(&(struct pollfd){timer, POLLIN, 0}, 1, -1));
    SHOW(count_in(timer));
    SHOW(timerfd_gettime(timer, &left) + left.it_value.tv_nsec);
    SHOW(timerfd_settime(timer, 0, &(struct itimerspec){{0, 1000000}, {0, 1000000}}, NULL));
    nap();
    SHOW(count_in(timer) >= 20);
    SHOW(timerfd_create(CLOCK_PROCESS_CPUTIME_ID, 0));
}

static void signals_and_timers(void) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    sigprocmask(SIG_BLOCK, &set, NULL);
    int fd = signalfd(-1, &set, 0);
    struct signalfd_siginfo record;
    pid_t child = IN_CHILD(nap(); sigqueue(getppid(), SIGUSR1, (union sigval){.sival_int = 42}));
    SHOW(read(fd, &record, sizeof record) + status_of(child, 0));
    printf("%u %d %d %d\n", record.ssi_signo, record.ssi_code, record.ssi_int, (pid_t)record.ssi_pid == child);

    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1, .sigev_value.sival_int = 9};
    timer_t timer;
    siginfo_t info;
    SHOW(timer_create(CLOCK_REALTIME, &event, &timer));
    SHOW(timer_settime(timer, 0, &(struct itimerspec){{0, 1000000}, {0, 1000000}}, NULL));
    nap();
    SHOW(sigwaitinfo(&set, &info));
    printf("%d %d %d\n", info.si_code, info.si_value.sival_int, timer_getoverrun(timer) >= 18);
    SHOW(timer_delete(timer));
    SHOW(syscall(SYS_timer_gettime, 999, &info));
    child = IN_CHILD({
        timer_create(CLOCK_PROCESS_CPUTIME_ID, NULL, &timer);
        timer_settime(timer, 0, &soon, NULL);
        for (;;) {}
    });
    SHOW(poll(&(struct pollfd){syscall(SYS_pidfd_open, child, 0), POLLIN, 0}, 1, -1));
    SHOW(status_of(child, WNOHANG));
}

static void files_in_memory(void) {
    int fd = memfd_create("name", 0);
    char path[32], text[32] = "";
    SHOW(ftruncate(fd, 8192));
    char *shared = mmap(NULL, 8192, READ_WRITE, MAP_SHARED, fd, 0);
    SHOW(status_of(IN_CHILD(strcpy(shared + 4096, "shared")), 0));
    char *private = mmap(NULL, 4096, READ_WRITE, MAP_PRIVATE, fd, 4096);
    private[0] = 'S';
    printf("%s %s\n", shared + 4096, private);
    SHOW(madvise(private, 4096, MADV_DONTNEED));
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    SHOW(readlink(path, text, sizeof text));
    printf("%s %s\n", private, text);
    SHOW(pread(open(path, O_RDONLY), text, 7, 4096));
    puts(text);
}

static void splicing(void) {
    int first[2], second[2], file = open("guest", O_RDONLY);
    char text[8] = "";
    SHOW(pipe(first) + pipe(second));
    SHOW(splice(file, &(off_t){1}, first[1], NULL, 3, 0));
    SHOW(splice(first[0], NULL, second[1], NULL, 99, 0));
    SHOW(splice(first[0], NULL, second[1], NULL, 99, SPLICE_F_NONBLOCK));
    SHOW(splice(second[0], NULL, open("/dev/null", O_WRONLY), NULL, 1, 0));
    SHOW(read(second[0], text, sizeof text));
    puts(text);
}

int main(void) {
    splicing();
    triggers();
    counters();
    signals_and_timers();
    files_in_memory();
}

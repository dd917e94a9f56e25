/* Takes one kind of thing until it is refused, and prints how many it got and the error. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

static void *rest(void *unused) {
    pause();
    return unused;
}

static int thread(void) {
    pthread_t made;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 16);
    return !(errno = pthread_create(&made, &small, rest, NULL));
}

static int process(void) {
    int child = fork();
    if (child == 0) _exit(pause());
    return child > 0;
}

static int memory(void) { return mmap(NULL, 256 << 20, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED; }

static int mapping(void) {
    static int count;
    return mmap(NULL, 4096, count++ % 2 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
}

static int descriptor(void) { return open("/dev/null", O_RDONLY) >= 0; }

/* Each child keeps the files open that its parent then closes. */
static int file(void) {
    if (descriptor()) return 1;
    if (errno != EMFILE || !process()) return 0;
    closefrom(3);
    return descriptor();
}

static int timer(void) {
    timer_t made;
    return !timer_create(CLOCK_MONOTONIC, NULL, &made);
}

static int queued_signal(void) {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    return !sigqueue(getpid(), SIGRTMIN, (union sigval){0});
}

/* Code that is new each time. */
static int code(void) {
    static unsigned char *page;
    static int count;
    if (!page) page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    /* `mov (%rdi), %rdi` many times, then `mov $count, %eax` and `ret`. */
    for (int i = 0; i < 1000; i++) memcpy(page + 3 * i, "\x48\x8b\x3f", 3);
    page[3000] = 0xb8, page[3005] = 0xc3;
    memcpy(page + 3001, &count, 4);
    void *loop = &loop;
    errno = 0;
    return ((int (*)(void *))page)(loop) == count && ++count < 70;
}

int main(int argc, char **argv) {
    struct {
        const char *name;
        int (*take)(void);
    } kinds[] = {{"threads", thread},        {"processes", process}, {"memory", memory}, {"mappings", mapping}, {"code", code},
                 {"descriptors", descriptor}, {"files", file},        {"timers", timer},  {"signals", queued_signal}};
    for (unsigned kind = 0; argc == 2 && kind < sizeof kinds / sizeof *kinds; kind++) {
        if (strcmp(argv[1], kinds[kind].name)) continue;
        int count = 0;
        while (kinds[kind].take()) count++;
        printf("%d %s\n", count, errno ? strerrorname_np(errno) : "and no error");
    }
}

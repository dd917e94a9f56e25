/* Pages of a mapping that lie past the end of the file. */
#include <setjmp.h>

#include "show.h"

#define PAGE 4096
#define PAGES 4

static sigjmp_buf back;
static void *volatile faulted;

static void handler(int signal, siginfo_t *info, void *context) {
    printf(" signal %d/%d/%lld", signal, info->si_code, ((ucontext_t *)context)->uc_mcontext.gregs[REG_TRAPNO]);
    faulted = info->si_addr;
    siglongjmp(back, 1);
}

static void touch(volatile char *byte) {
    if (sigsetjmp(back, 1) == 0) {
        printf(" read %d", *byte);
        ++*byte;
    } else if (faulted != byte) {
        printf(" elsewhere");
    }
}

static void probe(const char *title, char *mapping) {
    printf("%s:", title);
    for (int page = 0; page < PAGES; page++) touch(mapping + page * PAGE);
    puts("");
}

static void exercise(int sharing) {
    int fd = open("data", O_RDWR | O_CREAT | O_TRUNC, 0600);
    char *p = mmap(NULL, PAGES * PAGE, READ_WRITE, sharing, fd, 0);
    probe("empty", p);
    SHOW(write(fd, "\0bc", 3));
    probe("written", p);
    SHOW(write(fd, p + PAGE, 1));
    SHOW(mprotect(p + 2 * PAGE, PAGE, PROT_NONE) + mprotect(p + PAGE, PAGE, PROT_READ));
    probe("protected", p);
    SHOW(ftruncate(fd, 2 * PAGE + 1));
    probe("longer", p);
    SHOW(mprotect(p, PAGES * PAGE, READ_WRITE));
    probe("writable", p);
    probe("at an offset", mmap(NULL, PAGES * PAGE, READ_WRITE, sharing, fd, PAGE));
    if (sharing == MAP_SHARED) {
        SHOW(ftruncate(fd, PAGE));
        probe("shorter", p);
        p = mremap(p, PAGES * PAGE, 99 * PAGE, MREMAP_MAYMOVE);
        probe("moved", p);
        SHOW(pwrite(fd, "x", 1, 3 * PAGE - 1));
        probe("longer again", p);
    }
    mmap(p + 3 * PAGE, PAGE, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    probe("replaced", p);
    SHOW(unlink("data"));
}

/* Another program extends the file before it closes our input. */
static int await_growth(void) {
    volatile char *p = mmap(NULL, 2 * PAGE, PROT_READ, MAP_SHARED, open("data", O_RDWR | O_CREAT, 0600), 0);
    puts("mapped");
    fflush(stdout);
    getchar();
    return p[PAGE];
}

int main(int argc, char **argv) {
    if (argc > 1 && strcmp(argv[1], "wait") == 0) return await_growth();
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO};
    sigaction(SIGBUS, &action, NULL);
    sigaction(SIGSEGV, &action, NULL);
    exercise(MAP_SHARED);
    exercise(MAP_PRIVATE);
}

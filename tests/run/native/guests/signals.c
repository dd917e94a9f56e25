#include "show.h"

static char *volatile page, spare_stack[1 << 16];
static int ends[2];

static void handler(int signal, siginfo_t *info, void *context) {
    greg_t *saved = ((ucontext_t *)context)->uc_mcontext.gregs;
    char *frame = __builtin_frame_address(0);
    sigset_t mask;
    sigprocmask(SIG_BLOCK, NULL, &mask);
    printf("signal %d, code %d, blocked %d, on the spare stack %d, alignment %ld\n", signal, info->si_code,
           sigismember(&mask, signal), (size_t)(frame - spare_stack) < sizeof spare_stack, (long)frame % 16);
    if (signal == SIGSEGV) {
        SHOW((char *)info->si_addr - page);
        SHOW(saved[REG_TRAPNO]);
        mprotect(page, 4096, READ_WRITE);
    } else if (signal == SIGILL) {
        saved[REG_RIP] += 2;
        saved[REG_RAX] = 42;
        __asm__ volatile("xorps %%xmm3, %%xmm3" ::: "xmm3");
    } else if (signal == SIGALRM) {
        SHOW(write(ends[1], "x", 1));
    }
}

static void catch(int signal, int flags) {
    sigaction(signal, &(struct sigaction){.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags}, NULL);
}

static void alarm_soon(int flags) {
    catch(SIGALRM, flags);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 200000}, NULL);
}

static void faults(void) {
    sigaltstack(&(stack_t){.ss_sp = spare_stack, .ss_size = sizeof spare_stack}, NULL);
    catch(SIGSEGV, SA_ONSTACK);
    page = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    SHOW(((volatile char *)page)[12] = 5);
    catch(SIGILL, SA_NODEFER);
    long changed = 7, kept;
    __asm__ volatile("movq %0, %%xmm3; ud2; movq %%xmm3, %1" : "+a"(changed), "=r"(kept) : : "xmm3", "memory");
    SHOW(changed * 100 + kept);
}

static void masks(void) {
    sigset_t set, none;
    sigemptyset(&set);
    sigemptyset(&none);
    sigaddset(&set, SIGUSR1);
    sigaddset(&set, 40);
    catch(SIGUSR1, SA_RESETHAND);
    catch(40, 0);
    sigprocmask(SIG_BLOCK, &set, NULL);
    SHOW(raise(SIGUSR1) + raise(SIGUSR1) + kill(getpid(), 40) + kill(getpid(), 40));
    SHOW(sigsuspend(&none));
    SHOW(signal(SIGUSR1, SIG_DFL) == SIG_DFL);
    SHOW(raise(SIGUSR1));
    SHOW(sigwaitinfo(&set, NULL));
    SHOW(sigtimedwait(&set, NULL, &(struct timespec){0, 1000}));
    SHOW(signal(SIGKILL, SIG_IGN));
}

static void pipes(void) {
    static char buffer[100000];
    SHOW(pipe(ends));
    alarm_soon(SA_RESTART);
    SHOW(read(ends[0], buffer, 9));
    alarm_soon(0);
    SHOW(read(ends[0], buffer, 9));
    struct pollfd polled[] = {{ends[0], POLLIN, 0}, {ends[1], POLLOUT, 0}, {99, POLLIN, 0}};
    SHOW(poll(polled, 3, -1));
    printf("%d %d %d\n", polled[0].revents, polled[1].revents, polled[2].revents);
    struct timespec left;
    alarm_soon(SA_RESTART);
    SHOW(nanosleep(&(struct timespec){1000, 0}, &left));
    SHOW(left.tv_sec > 900);
    SHOW(read(ends[0], buffer, 9));
    SHOW(poll(polled, 1, 5));
    SHOW(fcntl(ends[1], F_SETFL, O_NONBLOCK));
    SHOW(write(ends[1], buffer, sizeof buffer));
    SHOW(write(ends[1], buffer, 1));
    catch(SIGPIPE, 0);
    SHOW(close(ends[0]));
    SHOW(write(ends[1], buffer, 1));
}

int main(void) {
    faults();
    masks();
    pipes();
}

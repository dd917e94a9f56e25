#include <pthread.h>
#include <semaphore.h>

#include "show.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t barrier;
static long total, turn;
static _Thread_local long own = 5;

static pthread_t start(void *(*function)(void *), void *argument) {
    pthread_t thread;
    pthread_create(&thread, NULL, function, argument);
    return thread;
}

static long join(pthread_t thread) {
    void *result;
    pthread_join(thread, &result);
    return (long)result;
}

static void *work(void *argument) {
    own += (long)argument;
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < 2000; i++) {
        pthread_mutex_lock(&mutex);
        total += own;
        pthread_mutex_unlock(&mutex);
    }
    pthread_mutex_lock(&mutex);
    while (turn != (long)argument) pthread_cond_wait(&changed, &mutex);
    printf("thread %ld\n", turn--);
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&mutex);
    return (void *)own;
}

static void locks(int protocol) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setprotocol(&attributes, protocol);
    SHOW(pthread_mutex_init(&mutex, &attributes));
    pthread_t threads[4];
    pthread_barrier_init(&barrier, NULL, 4);
    turn = 3;
    for (long i = 0; i < 4; i++) threads[i] = start(work, (void *)i);
    for (int i = 0; i < 4; i++) total += join(threads[i]);
    SHOW(total + own);
}

static void *take_and_end(void *lock) {
    pthread_mutex_lock(lock);
    nap();
    return NULL;
}

static void robust_locks(void) {
    pthread_mutex_t *lock = mmap(NULL, 4096, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    sem_t *taken = (sem_t *)(lock + 1);
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(lock, &attributes);
    sem_init(taken, 1, 0);
    join(start(take_and_end, lock));
    SHOW(pthread_mutex_lock(lock));
    SHOW(pthread_mutex_consistent(lock) + pthread_mutex_unlock(lock));
    pid_t child = IN_CHILD(pthread_mutex_lock(lock); sem_post(taken); nap(); raise(SIGKILL));
    SHOW(sem_wait(taken));
    SHOW(pthread_mutex_lock(lock));
    SHOW(status_of(child, 0));
}

/* musl-gcc cannot see the kernel's headers. */
enum { FUTEX_WAIT, FUTEX_WAKE, FUTEX_CMP_REQUEUE = 4, FUTEX_WAKE_OP, FUTEX_WAIT_BITSET = 9, FUTEX_WAKE_BITSET };
enum { ADD_SEVEN_AND_WAKE_IF_ZERO = 1 << 28 | 7 << 12 };

static int words[2];

static long futex(int *word, int operation, int value, long count, int *other, int extra) {
    return syscall(SYS_futex, word, operation, value, count, other, extra);
}

static void *wait_on_first_word(void *bits) {
    return (void *)futex(words, FUTEX_WAIT_BITSET, 0, 0, NULL, (long)bits);
}

static void futexes(void) {
    SHOW(futex(words, FUTEX_WAIT, 1, 0, NULL, 0));
    SHOW(futex(words, FUTEX_WAIT, 0, (long)&(struct timespec){0, 1000}, NULL, 0));
    SHOW(futex((int *)((char *)words + 1), FUTEX_WAKE, 1, 0, NULL, 0));
    SHOW(futex(words, FUTEX_CMP_REQUEUE, 0, 1, words + 1, 9));
    pthread_t first = start(wait_on_first_word, (void *)1), second = start(wait_on_first_word, (void *)2);
    for (long moved = 0; moved < 2; nap()) moved += futex(words, FUTEX_CMP_REQUEUE, 0, 2, words + 1, 0);
    SHOW(futex(words, FUTEX_WAKE, 9, 0, NULL, 0));
    SHOW(futex(words + 1, FUTEX_WAKE_BITSET, 9, 0, NULL, 2));
    SHOW(join(second));
    SHOW(futex(words, FUTEX_WAKE_OP, 1, 1, words + 1, ADD_SEVEN_AND_WAKE_IF_ZERO));
    SHOW(join(first) + words[1]);
}

static volatile long handled_by;

static void note_thread(int signal) {
    handled_by = signal + own;
}

static void *await_signal(void *unused) {
    sigset_t none;
    sigemptyset(&none);
    own = 1000;
    return sigsuspend(&none) == -1 ? unused : &own;
}

static void *read_for_ever(void *fd) {
    return (void *)read((long)fd, &fd, 1);
}

static void signals(void) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    signal(SIGUSR1, note_thread);
    pthread_t thread = start(await_signal, NULL);
    kill(getpid(), SIGUSR1);
    SHOW(join(thread));
    SHOW(handled_by);
    int ends[2];
    SHOW(pipe(ends));
    thread = start(read_for_ever, (void *)(long)ends[0]);
    nap();
    SHOW(pthread_cancel(thread));
    SHOW(join(thread) == (long)PTHREAD_CANCELED);
}

static void *end_process(void *status) {
    nap();
    if (status) exit((long)status);
    execl("/proc/self/exe", "guest", "again", NULL);
    return NULL;
}

static volatile int is_set;

static void *set_flag(void *unused) {
    is_set = 1;
    return unused;
}

int main(int argc, char **argv) {
    if (argc > 1) return printf("%s, main thread %d\n", argv[1], getpid() == syscall(SYS_gettid));
    locks(PTHREAD_PRIO_NONE);
    locks(PTHREAD_PRIO_INHERIT);
    robust_locks();
    futexes();
    signals();
    SHOW(status_of(IN_CHILD(start(end_process, (void *)7); pause()), 0));
    SHOW(status_of(IN_CHILD(start(end_process, (void *)8); pthread_exit(NULL)), 0));
    SHOW(status_of(IN_CHILD(start(end_process, NULL); pause()), 0));
    /* This ends only if a thread can be switched out while it makes no call. */
    start(set_flag, NULL);
    while (!is_set) {}
}

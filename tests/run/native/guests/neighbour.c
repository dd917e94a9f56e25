/* Works on the file "board" together with another copy of itself. One may run natively, and the other as a guest. */
#include "show.h"
#include <pthread.h>

enum { ROUNDS = 200000, LOCKED_ROUNDS = 3000 };

struct board {
    int arrived, finished;
    long counter, guarded;
    pthread_mutex_t lock;
};

static void meet(int *count) {
    __atomic_fetch_add(count, 1, __ATOMIC_SEQ_CST);
    while (__atomic_load_n(count, __ATOMIC_SEQ_CST) < 2) usleep(100);
}

static void prepare(struct board *board) {
    pthread_mutexattr_t shared;
    pthread_mutexattr_init(&shared);
    pthread_mutexattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(&board->lock, &shared);
}

static void count(struct board *board) {
    meet(&board->arrived);
    for (int round = 0; round < ROUNDS; round++) __atomic_fetch_add(&board->counter, 1, __ATOMIC_RELAXED);
    for (int round = 0; round < LOCKED_ROUNDS; round++) {
        pthread_mutex_lock(&board->lock);
        long seen = board->guarded;
        if (round % 100 == 0) usleep(200);
        board->guarded = seen + 1;
        pthread_mutex_unlock(&board->lock);
    }
    meet(&board->finished);
    printf("%ld %ld\n", board->counter, board->guarded);
}

/* Each line of input adds one to the counter. */
static void follow(volatile struct board *board) {
    for (char line[8]; fgets(line, sizeof line, stdin); fflush(stdout)) printf("%ld\n", ++board->counter);
}

int main(int argc, char **argv) {
    int fd = open("board", O_RDWR | O_CREAT, 0600);
    if (argc != 2 || ftruncate(fd, 4096)) return 1;
    struct board *board = mmap(NULL, 4096, READ_WRITE, MAP_SHARED, fd, 0);
    if (!strcmp(argv[1], "prepare")) prepare(board);
    if (!strcmp(argv[1], "count")) count(board);
    if (!strcmp(argv[1], "follow")) follow(board);
}

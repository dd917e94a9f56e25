/* Four workers take numbers from a shared counter, and follow each one's Collatz sequence. */
#include <pthread.h>
#include <stdio.h>

enum { WORKERS = 4, LIMIT = 1500000, BATCH = 16 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned long next = 1, total;

static void *work(void *unused) {
    for (unsigned long steps = 0;;) {
        pthread_mutex_lock(&lock);
        unsigned long first = next;
        next += BATCH;
        total += steps;
        pthread_mutex_unlock(&lock);
        if (first > LIMIT) return unused;
        steps = 0;
        for (unsigned long start = first; start < first + BATCH; start++)
            for (unsigned long n = start; n != 1; n = n % 2 ? 3 * n + 1 : n / 2) steps++;
    }
}

int main(void) {
    pthread_t workers[WORKERS];
    for (int i = 0; i < WORKERS; i++) pthread_create(&workers[i], NULL, work, NULL);
    for (int i = 0; i < WORKERS; i++) pthread_join(workers[i], NULL);
    printf("%lu\n", total);
}

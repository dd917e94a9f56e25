/* Two classic mistakes, which the default schedule happens to get away with. */
#include <pthread.h>

#include "show.h"

static volatile int counter;
static pthread_mutex_t locks[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static char how;

static void *work(void *argument) {
    long own = (long)argument;
    for (int i = 0; i < 1000; i++) {
        if (how != 'u') pthread_mutex_lock(&locks[how == 's' ? 0 : own]);
        if (how == 'd') nap();
        if (how == 'o' || how == 'd') pthread_mutex_lock(&locks[!own]);
        counter++;
        if (how == 'o' || how == 'd') pthread_mutex_unlock(&locks[!own]);
        if (how != 'u') pthread_mutex_unlock(&locks[how == 's' ? 0 : own]);
    }
    return NULL;
}

/* The argument is "unlocked", "safe", "order" for locks taken in both orders, or "deadlock" to make sure of it. */
int main(int argc, char **argv) {
    how = argc > 1 ? argv[1][0] : 's';
    char line[16] = "";
    /* Each run of an exploration must find the file missing and the input unread. */
    int fd = open("created", O_WRONLY | O_CREAT | O_EXCL, 0600);
    printf("%d %s", fd, fgets(line, sizeof line, stdin) ? line : "");
    pthread_t threads[2];
    for (long i = 0; i < 2; i++) pthread_create(&threads[i], NULL, work, (void *)i);
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
    printf("%d\n", counter);
}

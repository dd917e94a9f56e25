/* Appends to a file and changes it through a mapping, with a secret, a pipe, a timer and sleep on the way. */
#include "show.h"

static char secret[32];
static int ends[2];

static void wake(int signal) {
    if (write(ends[1], secret, signal) < 0) _exit(1);
}

int main(void) {
    int fd = open("diary", O_RDWR | O_CREAT | O_APPEND, 0600);
    char *text = mmap(NULL, 4096, READ_WRITE, MAP_SHARED, fd, 0);
    if (pipe(ends) || signal(SIGALRM, wake)) return 1;
    for (int day = 0; day < 20; day++) {
        alarm(86400);
        if (getrandom(secret, 32, 0) != 32 || read(ends[0], secret, 32) != SIGALRM) return 2;
        if (write(fd, "day\n", 4) != 4) return 3;
        text[4 * day] += 'A' - 'a';
    }
}

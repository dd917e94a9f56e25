/* An event loop between standard input and a child that answers each line, while a thread keeps busy. */
#include <ctype.h>
#include <pthread.h>

#include "show.h"

static void *compute(void *unused) {
    for (volatile long i = 0; i < 2000000; i++) {}
    return unused;
}

static void answer(FILE *questions, FILE *answers) {
    for (int character; (character = getc(questions)) != EOF; fflush(answers)) putc(toupper(character), answers);
}

int main(void) {
    int down[2], up[2];
    if (pipe(down) || pipe(up)) abort();
    pid_t child = IN_CHILD(close(down[1]); answer(fdopen(down[0], "r"), fdopen(up[1], "w")));
    close(up[1]);
    pthread_t thread;
    pthread_create(&thread, NULL, compute, NULL);
    struct pollfd sources[2] = {{0, POLLIN, 0}, {up[0], POLLIN, 0}};
    int targets[2] = {down[1], 1};
    while (sources[1].fd >= 0 && poll(sources, 2, -1) > 0) {
        int ready = sources[1].revents != 0;
        char text[5];
        long count = read(sources[ready].fd, text, sizeof text);
        if (count > 0 && write(targets[ready], text, count) == count) continue;
        close(targets[ready]);
        sources[ready].fd = -1;
    }
    return pthread_join(thread, NULL) + status_of(child, 0);
}

/* Makes a million small writes to a pipe, which another process reads. */
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

int main(void) {
    int ends[2];
    if (pipe(ends) != 0) return 1;
    if (fork() == 0) {
        close(ends[1]);
        char bytes[4096];
        long total = 0;
        for (long count; (count = read(ends[0], bytes, sizeof bytes)) > 0;) total += count;
        printf("%ld\n", total);
        return 0;
    }
    for (long i = 0; i < 1000000; i++) {
        if (write(ends[1], &i, sizeof i) != sizeof i) return 1;
    }
    close(ends[1]);
    wait(NULL);
}

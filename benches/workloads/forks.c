/* Starts 10,000 processes, one after the other. */
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

int main(void) {
    long total = 0;
    for (int i = 0; i < 10000; i++) {
        int status;
        pid_t child = fork();
        if (child == 0) _exit(i % 100);
        if (waitpid(child, &status, 0) != child) return 1;
        total += WEXITSTATUS(status);
    }
    printf("%ld\n", total);
}

/* Prints all that would differ between native runs. */
#include "show.h"

int main(void) {
    char buffer[64];
    struct stat s;
    struct timespec now;
    close(creat("written", 0666));
    DIR *folder = opendir(".");
    for (struct dirent *entry; (entry = readdir(folder));) {
        printf("%s %ld\n", entry->d_name, (long)entry->d_ino);
        if (strcmp(entry->d_name, "guest") != 0 && stat(entry->d_name, &s) == 0 && S_ISREG(s.st_mode)) {
            printf("%o %d %ld %ld %ld\n", s.st_mode, s.st_uid, s.st_atime, s.st_mtime, s.st_ctim.tv_nsec);
        }
    }
    for (char **variable = environ; *variable; variable++) puts(*variable);
    printf("%d %s %p %p\n", getpid(), getcwd(buffer, sizeof buffer), (void *)buffer, malloc(1 << 20));
    sleep(3600);
    clock_gettime(CLOCK_REALTIME, &now);
    printf("%ld %llu %s", now.tv_nsec, __builtin_ia32_rdtsc(), ctime(&now.tv_sec));
    SHOW(getrandom(buffer, 32, 0) + *(long *)buffer % 99999);
    struct pollfd input = {0, POLLIN, 0};
    while (poll(&input, 1, 0) == 1 && input.revents & POLLIN) printf("read %ld\n", read(0, buffer, sizeof buffer));
}

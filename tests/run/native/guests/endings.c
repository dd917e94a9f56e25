/* Fails in the way that its argument names. */
#include "show.h"

static volatile int zero;

static int recurse(volatile char *outer) {
    volatile char local[999] = {*outer};
    return zero ? 0 : recurse(local) + local[1];
}

int main(int argc, char **argv) {
    int ends[2];
    if (strcmp(argv[1], "divide") == 0) return argc / zero;
    if (strcmp(argv[1], "illegal") == 0) __builtin_trap();
    if (strcmp(argv[1], "recurse") == 0) return recurse(argv[1]);
    if (strcmp(argv[1], "alarm") == 0) return alarm(3600), pause();
    if (strcmp(argv[1], "deadlock") == 0) return pipe(ends) || read(ends[0], argv[1], 1);
    if (strcmp(argv[1], "unknown") == 0) return syscall(SYS_reboot, 0, 0, 0), errno;
    if (strcmp(argv[1], "allocate") == 0) {
        while (mmap(NULL, 1 << 20, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED) {
        }
        return errno;
    }
    if (strcmp(argv[1], "map") == 0) {
        int fd = open("mapped", O_RDWR | O_CREAT, 0600);
        if (ftruncate(fd, 4) == 0) memcpy(mmap(NULL, 4, READ_WRITE, MAP_SHARED, fd, 0), "kept", 4);
    }
    abort();
}

/* Maps all of a huge file, privately and shared, and touches a few pages of it. */
#include "show.h"

int main(void) {
    const long size = 3L << 30;
    int fd = open("huge", O_RDWR);
    char *shared = mmap(NULL, size, READ_WRITE, MAP_SHARED, fd, 0);
    shared[size / 2] = 5;
    char *private = mmap(NULL, size, READ_WRITE, MAP_PRIVATE, fd, 0);
    private[size - 1] = 2;
    return shared[size - 1] + private[size / 2] + private[size - 1] != 7;
}

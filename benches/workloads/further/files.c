/* Writes, reads and removes one large file and many small ones. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { BLOCK = 16 << 10, BLOCKS = 20000, FILES = 3000 };

static unsigned char block[BLOCK];

static long round_trip(const char *name, int blocks, size_t size) {
    long sum = 0;
    int file = open(name, O_RDWR | O_CREAT | O_TRUNC, 0644);
    for (int i = 0; i < blocks; i++) {
        block[0] = i;
        sum += write(file, block, size);
    }
    lseek(file, 0, SEEK_SET);
    while (read(file, block, size) > 0) sum += block[0];
    close(file);
    struct stat status;
    stat(name, &status);
    unlink(name);
    return sum + status.st_size;
}

int main(void) {
    long sum = round_trip("large", BLOCKS, BLOCK);
    for (int i = 0; i < FILES; i++) {
        char name[32];
        snprintf(name, sizeof name, "small-%d", i);
        sum += round_trip(name, 8, 200);
    }
    printf("%ld\n", sum);
}

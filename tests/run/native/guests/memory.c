#include "show.h"

#define PAGE 4096

static void anonymous(void) {
    char *p = mmap(NULL, 4 * PAGE, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(p, 7, 4 * PAGE);
    SHOW(madvise(p + PAGE, PAGE, MADV_DONTNEED));
    SHOW(p[0] * 10 + p[PAGE]);
    SHOW(munmap(p + 2 * PAGE, PAGE));
    SHOW(munmap(p + 1, PAGE));
    SHOW(madvise(p, 4 * PAGE, MADV_NORMAL));
    SHOW(mmap(p, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0));
    SHOW(mmap(NULL, 0, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    SHOW(mmap(NULL, 1UL << 60, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    SHOW(mmap(NULL, 1UL << 40, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    SHOW(mremap(p, 2 * PAGE, 3 * PAGE, 0) == p);
    SHOW(mremap(p, 2 * PAGE, 9 * PAGE, 0));
    p = mremap(p, 2 * PAGE, 900 * PAGE, MREMAP_MAYMOVE);
    SHOW(p[0] * 10 + p[899 * PAGE]);
    SHOW(mprotect(p, PAGE, PROT_READ));
    SHOW(getrandom(p, 1, 0));
    long end = syscall(SYS_brk, 0);
    SHOW(syscall(SYS_brk, end + 5000) - end);
    SHOW(syscall(SYS_brk, 1) - end);
    SHOW(syscall(SYS_brk, end) - end);
}

static void file(void) {
    char text[8] = "";
    int fd = open("data", O_RDWR | O_CREAT, 0600);
    SHOW(write(fd, "abcdef", 6));
    char *first = mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, fd, 0);
    char *second = mmap(NULL, 99 * PAGE, READ_WRITE, MAP_SHARED, fd, 0);
    char *copy = mmap(NULL, PAGE, READ_WRITE, MAP_PRIVATE, fd, 0);
    copy[0] = 'P';
    first[1] = 'S';
    SHOW(pwrite(fd, "W", 1, 2));
    second[3] = 'T';
    SHOW(pwrite(fd, "far", 3, 50 * PAGE));
    SHOW(pread(fd, text, 6, 0));
    printf("%s %s %s %s %s\n", text, first, second, second + 50 * PAGE, copy);
    second[40 * PAGE] = 'U';
    SHOW(munmap(first, PAGE) + munmap(second, 99 * PAGE));
    fd = open("data", O_RDONLY);
    SHOW(pread(fd, text, 1, 40 * PAGE) + text[0]);
    SHOW(mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, fd, 0));
    SHOW(mprotect(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, fd, 0), PAGE, READ_WRITE));
    SHOW(unlink("data"));
}

int main(void) {
    anonymous();
    file();
}

/* Mappings of files that are too large to be copied at once, and what a child inherits of a mapping. */
#include "show.h"

enum { PAGE = 4096, LARGE = 3 << 20 };

/* Each page begins with its own number. */
static int numbered_file(const char *name) {
    int fd = open(name, O_RDWR | O_CREAT | O_TRUNC, 0600);
    for (int page = 0; page < LARGE / PAGE; page++)
        if (pwrite(fd, &page, sizeof page, (long)page * PAGE) != sizeof page) exit(1);
    SHOW(ftruncate(fd, LARGE));
    return fd;
}

static int *page_in(void *mapping, int page) {
    return (int *)((char *)mapping + (long)page * PAGE);
}

static int page_of_file(int fd, int page) {
    int number = -1;
    return pread(fd, &number, sizeof number, (long)page * PAGE) == sizeof number ? number : -1;
}

static void private_mappings(int fd) {
    char *all = mmap(NULL, LARGE, READ_WRITE, MAP_PRIVATE, fd, 0);
    SHOW(*page_in(all, 700));
    long sum = 0;
    for (int page = 0; page < LARGE / PAGE; page += 3) sum += (*page_in(all, page))++;
    SHOW(sum);
    SHOW(*page_in(all, 699) + page_of_file(fd, 699));

    /* A store that spans two of the pieces in which such a file is copied. */
    char *fresh = mmap(NULL, LARGE, READ_WRITE, MAP_PRIVATE, fd, 0);
    char *boundary = (char *)(((long)fresh + (2 << 16)) & -(1L << 16));
    memcpy(boundary - 4, "spanning", 8);
    SHOW(memcmp(boundary - 4, "spanning", 8));
    SHOW(status_of(IN_CHILD(*page_in(fresh, 500) = 1; exit(*page_in(fresh, 501) - 500)), 0));
    SHOW(*page_in(fresh, 500));
    SHOW(read(fd, page_in(fresh, 600), PAGE + 4));
    SHOW(*page_in(fresh, 600) + *page_in(fresh, 601) + *page_in(fresh, 602));

    char *part = mmap(NULL, 2 * PAGE, READ_WRITE, MAP_PRIVATE, fd, 5 * PAGE);
    *page_in(part, 0) = -5;
    *page_in(part, 1) = 0;
    char *room = mmap(NULL, LARGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    part = mremap(part, 2 * PAGE, LARGE, MREMAP_MAYMOVE | MREMAP_FIXED, room);
    SHOW(*page_in(part, 0));
    SHOW(*page_in(part, 1));
    SHOW(*page_in(part, 400));
    SHOW(madvise(part, 2 * PAGE, MADV_DONTNEED));
    SHOW(*page_in(part, 0) + *page_in(part, 1));
    SHOW(status_of(IN_CHILD(exit(*page_in(part, LARGE / PAGE - 1))), 0));
}

static void shared_mappings(int fd) {
    char *reader = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, open("numbers", O_RDONLY), 9 * PAGE);
    char *all = mmap(NULL, LARGE, READ_WRITE, MAP_SHARED, fd, 0);
    *page_in(all, 9) = 90;
    SHOW(*page_in(reader, 0) + page_of_file(fd, 9));
    SHOW(pwrite(fd, &(int){77}, sizeof(int), 700 * PAGE));
    SHOW(*page_in(all, 700));
    for (int round = 0; round < 3000; round++) __atomic_fetch_add(page_in(all, round % 40 * 17), 1, __ATOMIC_SEQ_CST);
    SHOW(status_of(IN_CHILD(__atomic_fetch_add(page_in(all, 17), 1000, __ATOMIC_SEQ_CST)), 0));
    SHOW(page_of_file(fd, 17));
    SHOW(ftruncate(fd, 100 * PAGE + 2) + ftruncate(fd, LARGE));
    SHOW(*page_in(all, 100) + *page_in(all, 700));
    SHOW(munmap(all, LARGE) + munmap(reader, PAGE));

    long sum = 0;
    int log = open("log", O_RDWR | O_CREAT | O_TRUNC, 0600);
    for (int pages = 1; pages <= 40; pages++) {
        if (pwrite(log, &pages, sizeof pages, (pages - 1L) * PAGE) < 0) exit(1);
        char *grown = mmap(NULL, (long)pages * PAGE, READ_WRITE, MAP_SHARED, log, 0);
        sum += *page_in(grown, pages - 1) + (*page_in(grown, 0))++;
        if (pages % 2) munmap(grown, (long)pages * PAGE);
    }
    SHOW(sum);
}

static void advice_about_fork(void) {
    char *pages = mmap(NULL, 3 * PAGE, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(pages, 7, 3 * PAGE);
    SHOW(madvise(pages, PAGE, MADV_DONTFORK) + madvise(pages + PAGE, PAGE, 18 /* MADV_WIPEONFORK */));
    SHOW(status_of(IN_CHILD(exit(pages[0])), 0));
    SHOW(status_of(IN_CHILD(exit(pages[PAGE] + pages[2 * PAGE])), 0));
    char *moved = mremap(pages, PAGE, 50 * PAGE, MREMAP_MAYMOVE);
    SHOW(status_of(IN_CHILD(exit(moved[0])), 0));
    SHOW(madvise(moved, 50 * PAGE, MADV_DOFORK));
    SHOW(status_of(IN_CHILD(exit(moved[0])), 0));
    SHOW(madvise(moved, PAGE, MADV_DONTNEED) + moved[0]);
}

int main(void) {
    int fd = numbered_file("numbers");
    private_mappings(fd);
    shared_mappings(fd);
    advice_about_fork();
    return unlink("numbers") | unlink("log");
}

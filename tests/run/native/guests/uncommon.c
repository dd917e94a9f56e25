#include <sched.h>
#include <sys/resource.h>

#include "show.h"

static void copying(void) {
    int from = open("from", O_RDWR | O_CREAT, 0600), to = open("to", O_RDWR | O_CREAT, 0600);
    char text[16] = "";
    off_t at = 1, to_at = 4;
    SHOW(write(from, "abcdef", 6));
    SHOW(copy_file_range(from, &at, to, NULL, 2, 0));
    SHOW(copy_file_range(from, &at, to, &to_at, 99, 0));
    SHOW(copy_file_range(from, NULL, to, NULL, 99, 0));
    printf("%ld %ld %ld\n", (long)at, (long)to_at, (long)lseek(to, 0, SEEK_CUR));
    SHOW(pread(to, text, sizeof text, 0));
    printf("%s %s\n", text, text + 4);
    at = 0, to_at = 1;
    SHOW(copy_file_range(from, &at, from, &to_at, 3, 0));
    SHOW(copy_file_range(from, NULL, 1, NULL, 3, 0));
    SHOW(readahead(to, 0, 5) + sync_file_range(to, 0, 0, 0) + syncfs(open("/dev/null", O_RDONLY)));
    SHOW(syncfs(99));
    SHOW(unlink("from") + unlink("to"));
}

static void old_directory_records(void) {
    char records[256];
    long size = syscall(SYS_getdents, open(".", O_RDONLY), records, sizeof records);
    for (unsigned short at = 0, length; at < size; at += length) {
        memcpy(&length, records + at + 16, sizeof length);
        if (strcmp(records + at + 18, "guest") == 0) SHOW(records[at + length - 1]);
    }
}

static void huge_reservation(void) {
    size_t size = (size_t)1 << 38;
    volatile char *bytes = mmap(NULL, size, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    SHOW((bytes[0] = 1) + (bytes[size - 1] = 2) + bytes[size / 2]);
    SHOW(munmap((void *)bytes, size));
}

int main(void) {
    huge_reservation();
    copying();
    old_directory_records();
    SHOW(sched_get_priority_max(SCHED_FIFO) + sched_get_priority_min(SCHED_RR) + sched_get_priority_max(SCHED_OTHER));
    SHOW(sched_get_priority_max(77));
    SHOW(setpriority(PRIO_PROCESS, 0, 50));
    SHOW(getpriority(PRIO_PROCESS, 0));
    SHOW(setrlimit(RLIMIT_AS, &(struct rlimit){64 << 20, 64 << 20}));
    SHOW(mmap(NULL, 60 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED);
    SHOW(mmap(NULL, 10 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

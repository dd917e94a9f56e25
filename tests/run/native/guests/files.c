#include "show.h"

static void describe(const char *path) {
    struct stat s;
    SHOW(lstat(path, &s));
    printf("%s: %o %ld %ld\n", path, s.st_mode, (long)s.st_size, (long)s.st_nlink);
}

static void contents(void) {
    char text[32] = "";
    int fd = open("a", O_RDWR | O_CREAT | O_EXCL, 0666), copy = dup(fd);
    struct iovec out[] = {{"hello ", 6}, {"", 0}, {"world", 5}}, in[] = {{text, 3}, {text + 3, 20}};
    SHOW(writev(fd, out, 3));
    SHOW(lseek(copy, -5, SEEK_CUR));
    SHOW(pwrite(fd, "W", 1, 6));
    SHOW(readv(fd, in, 2));
    puts(text);
    SHOW(lseek(fd, -1, SEEK_SET));
    SHOW(syscall(SYS_write, fd, 8, 1));
    SHOW(fcntl(fd, F_SETFL, O_APPEND));
    SHOW(ftruncate(fd, 5));
    SHOW(write(copy, "!", 1));
    SHOW(pread(fd, text, sizeof text, 0));
    puts(text);
    SHOW(fcntl(fd, F_GETFL));
    SHOW(fcntl(fd, F_DUPFD_CLOEXEC, 20));
    SHOW(fcntl(20, F_GETFD));
    SHOW(lockf(fd, F_TLOCK, 0));
    SHOW(write(open("a", O_RDONLY), "x", 1));
    SHOW(close(99));
    SHOW(write(open("/dev/full", O_WRONLY), "x", 1));
    SHOW(isatty(fd));
}

static void names(void) {
    SHOW(mkdir("d", 0777));
    SHOW(mkdir("d/", 0777));
    SHOW(link("a", "d/b"));
    SHOW(symlink("d/b", "s"));
    SHOW(symlink("loop", "loop"));
    SHOW(chmod("s", 0640));
    describe("a");
    describe("s");
    SHOW(open("loop", O_RDONLY));
    SHOW(open("s", O_RDONLY | O_NOFOLLOW));
    SHOW(open("s", O_WRONLY | O_CREAT | O_EXCL, 0600));
    SHOW(open("a/", O_RDONLY));
    SHOW(open("a/../a", O_RDONLY));
    SHOW(open("absent/../a", O_RDONLY));
    SHOW(open("d", O_WRONLY));
    SHOW(open("", O_RDONLY));
    SHOW(unlink("d"));
    SHOW(rmdir("d"));
    SHOW(rmdir("a"));
    SHOW(rename("d", "d/inside"));
    SHOW(rename("a", "d"));
    int folder = open("d", O_RDONLY | O_DIRECTORY);
    SHOW(rename("d", "e"));
    SHOW(utimensat(folder, "b", (struct timespec[]){{5, 0}, {1234, 500}}, 0));
    struct stat a, b;
    SHOW(stat("a", &a) + fstatat(folder, "b", &b, 0));
    SHOW(a.st_ino == b.st_ino);
    SHOW(a.st_mtim.tv_sec + a.st_mtim.tv_nsec);
    struct dirent **entries;
    for (int i = 0, count = scandir(".", &entries, NULL, alphasort); i < count; i++) {
        printf("%s %d\n", entries[i]->d_name, entries[i]->d_type);
    }
    SHOW(fchdir(folder) + unlink("b") + chdir(".."));
    SHOW(rmdir("e") + unlink("a") + unlink("s") + unlink("loop"));
}

int main(void) {
    umask(022);
    contents();
    names();
}

/* Keeps a number in a mapped file, which a store and a system call take turns to change. */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

int *balance;

void entered(void) {}

int main(void) {
    int fd = open("ledger", O_RDWR | O_CREAT, 0600);
    if (ftruncate(fd, 4096)) return 1;
    balance = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    entered();
    *balance += 11;
    entered();
    if (write(fd, &(int){22}, sizeof(int)) < 0) return 1;
    entered();
    *balance += 11;
    entered();
    return 0;
}

/* Goes wrong in the way that its argument names, with the real C library. */
#include <assert.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const int limit = 10;
static void *volatile nothing;
static volatile int minus_one = -1, lowest = INT_MIN, room = 64;

static void copy_name(const char *name) {
    char copy[8];
    strcpy(copy, name);
    puts(copy);
}

static void read_name(void) {
    char name[8];
    printf("%ld\n", (long)read(0, name, room));
}

static void count_over(void) {
    static int i;
    long cells[2];
    for (i = 0; i < room / 8; i++) {
        ((volatile long *)cells)[i] = 0x1234;
    }
}

static int pong(int depth);
static int ping(int depth) {
    return depth < 0 ? 0 : pong(depth + 1) + 1;
}
static int pong(int depth) {
    return ping(depth + 1) + 1;
}

static void *dive(void *unused) {
    ping(0);
    return unused;
}

static int hoard(void) {
    volatile char everything[16 << 20];
    everything[0] = 1;
    return everything[0];
}

static void on_signal(int number) {
    *(int *)nothing = number;
}

int main(int argc, char **argv) {
    const char *how = argv[argc - 1];
    pthread_t thread;
    setvbuf(stdout, NULL, _IONBF, 0);
    if (!strcmp(how, "flood")) {
        static char chunk[1 << 16];
        for (size_t left = 1200; left > 0 && fread(chunk, sizeof chunk, 1, stdin); left--) {
        }
    }
    if (!strcmp(how, "strcpy") || !strcmp(how, "flood")) copy_name(argv[1]);
    if (!strcmp(how, "read")) read_name();
    if (!strcmp(how, "loop")) count_over();
    if (!strcmp(how, "mutual")) ping(0);
    if (!strcmp(how, "thread") && !pthread_create(&thread, NULL, dive, NULL)) pthread_join(thread, NULL);
    if (!strcmp(how, "hoard")) hoard();
    if (!strcmp(how, "call")) ((void (*)(void))nothing)();
    if (!strcmp(how, "strlen")) return strlen(nothing);
    if (!strcmp(how, "const")) *(volatile int *)&limit = 0;
    if (!strcmp(how, "quotient")) return lowest / minus_one;
    if (!strcmp(how, "handler") && signal(SIGUSR1, on_signal) != SIG_ERR) raise(SIGUSR1);
    assert(argc == 0);
}

#include <stdio.h>

void work(const char *how);

int balance = 100;

/* This module has no bug. It shares its memory and its processor with one that has three. */
int main(int argc, char **argv) {
    printf("balance before: %d\n", balance);
    work(argc > 1 ? argv[1] : "stray");
    printf("balance after: %d\n", balance);
    return 0;
}

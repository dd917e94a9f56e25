#include <string.h>

/* Linked after main.o, this lies just after that module's `balance`. */
int counts[2] = {1, 1};

static void clear(int *table, int index) {
    table[index] = 0;
}

void work(const char *how) {
    if (strcmp(how, "stray") == 0) {
        clear(counts, -2);
    } else if (strcmp(how, "null") == 0) {
        clear(NULL, 0);
    } else if (strcmp(how, "loop") == 0) {
        while (counts[0] > 0) {
        }
    }
}

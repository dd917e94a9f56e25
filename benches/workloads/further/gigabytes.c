/* Fills three gigabytes, and then reads them at random. */
#include <stdio.h>
#include <stdlib.h>

enum { PIECES = 48, WORDS = 8 << 20 };

int main(void) {
    unsigned long *pieces[PIECES], state = 1, sum = 0;
    for (int piece = 0; piece < PIECES; piece++) {
        pieces[piece] = malloc(WORDS * sizeof(unsigned long));
        for (unsigned long word = 0; word < WORDS; word++) pieces[piece][word] = word * piece;
    }
    for (int i = 0; i < 10000000; i++) {
        state = state * 6364136223846793005UL + 1442695040888963407UL;
        sum += pieces[(state >> 56) % PIECES][(state >> 24) % WORDS];
    }
    printf("%lu\n", sum);
}

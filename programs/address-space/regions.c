#include <stdio.h>
#include <stdlib.h>

float arr[100]; /* bss: 400 bytes in memory, none in the file */
int size = 100; /* data */

int main(void) {
    const char *format = "%-6s %#14lx\n"; /* the characters are read-only data */
    int local = 0;
    float *block = malloc(size * sizeof(float));

    printf(format, "stack", (unsigned long)&local);
    printf(format, "heap", (unsigned long)block);
    printf(format, "bss", (unsigned long)arr);
    printf(format, "data", (unsigned long)&size);
    printf(format, "rodata", (unsigned long)format);
    printf(format, "text", (unsigned long)main);
    free(block);
    return local;
}

#include <stdio.h>

static char *capitalise(char *word) {
    *word += 'A' - 'a';
    return word;
}

int main(void) {
    char copy[] = "hello"; /* on the stack */
    puts(capitalise(copy));
    puts(capitalise("world")); /* in read-only data */
    return 0;
}

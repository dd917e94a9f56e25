#include <stdio.h>

const char *bar(void);
const char *fun1(void);

void foo(void) {
    printf("bar from %s, fun1 from %s\n", bar(), fun1());
}

int main(void) {
    foo();
    return 0;
}

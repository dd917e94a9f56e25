/* Built twice: as a shared object, and as the program that loads it. */
#include <dlfcn.h>

#ifdef PLUGIN
int factor = 3;

int triple(int number) {
    return factor * number;
}
#else
int main(void) {
    int (*function)(int) = (int (*)(int))dlsym(dlopen("./plugin.so", RTLD_NOW), "triple");
    return function(14) - 42;
}
#endif

/* With ANSWER defined this is a library. Without, it loads each library that it is given, and calls it. */
#ifdef ANSWER
static _Thread_local int calls;

int answer(void) {
    return ANSWER + calls++;
}
#else
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        void *library = dlopen(argv[i], RTLD_LAZY);
        if (!library) return 1;
        int (*answer)(void) = dlsym(library, "answer"), sum = 0;
        for (int call = 0; call < 20000; call++) sum += answer();
        printf("%d\n", sum);
        dlclose(library);
    }
}
#endif

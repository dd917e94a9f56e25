#include <stdlib.h>

#include "syscall.h"

/* The linker defines these: the bounds of the list of destructors. */
extern void (*__fini_array_start[])(void), (*__fini_array_end[])(void);

void exit(int status) {
    /* Static, so that a destructor that calls exit does not run again. */
    static void (**destructor)(void) = __fini_array_end;
    while (destructor > __fini_array_start) {
        (*--destructor)();
    }
    system_call(SYS_EXIT, status, 0, 0);
    __builtin_trap();
}

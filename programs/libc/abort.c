#include <stdio.h>
#include <stdlib.h>

#include "syscall.h"

enum { SIGABRT = 6 };

void abort(void) {
    system_call(SYS_KILL, system_call(SYS_GETPID, 0, 0, 0), SIGABRT, 0);
    __builtin_trap();
}

/* Code compiled with -fstack-protector calls this when it finds its canary overwritten. */
void __stack_chk_fail(void) {
    fputs("stack smashing detected\n", stderr);
    abort();
}

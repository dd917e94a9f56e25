/* How a program asks Linux for something: the number in rax, arguments in rdi, rsi and rdx, the result in rax. */
#pragma once

enum {
    SYS_READ = 0,
    SYS_WRITE = 1,
    SYS_BRK = 12,
    SYS_GETPID = 39,
    SYS_KILL = 62,
    SYS_ARCH_PRCTL = 158,
    SYS_EXIT = 231,
};

static inline long system_call(long number, long first, long second, long third) {
    long result;
    __asm__ volatile("syscall"
                     : "=a"(result)
                     : "a"(number), "D"(first), "S"(second), "d"(third)
                     : "rcx", "r11", "memory");
    return result;
}

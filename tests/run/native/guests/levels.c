/* Says what the processor has, and what a signal handler finds. With an argument it runs an AVX instruction. */
#include "show.h"

#define FEATURE(name) (__builtin_cpu_supports(name) ? " " name : "")

static void handler(int signal, siginfo_t *info, void *argument) {
    (void)signal;
    ucontext_t *context = argument;
    struct _libc_fpstate *state = context->uc_mcontext.fpregs;
    unsigned *marks = (unsigned *)((char *)state + 464);
    printf("signal %d, xsave %lu, parts %u, size %u\n", info->si_signo, context->uc_flags & 1, marks[2], marks[4]);
    state->_xmm[3].element[0] += 35;
    context->uc_mcontext.gregs[REG_RIP] += 2;
}

int main(int argc, char **argv) {
    if (argv[argc - 1][0] == 'a') __asm__ volatile(".globl vector\nvector: vpxor %ymm1, %ymm2, %ymm3");
    printf("has%s%s%s%s%s%s\n", FEATURE("sse2"), FEATURE("sse4.2"), FEATURE("popcnt"), FEATURE("avx2"), FEATURE("fma"),
           FEATURE("bmi2"));
    printf("is%s%s%s\n", FEATURE("x86-64-v2"), FEATURE("x86-64-v3"), FEATURE("x86-64-v4"));
    sigaction(SIGILL, &(struct sigaction){.sa_sigaction = handler, .sa_flags = SA_SIGINFO}, NULL);
    long value = 7;
    __asm__ volatile("movq %0, %%xmm3; ud2; movq %%xmm3, %0" : "+r"(value) : : "xmm3", "memory");
    printf("changed to %ld\n", value);
}

/* Start-up: what runs before main. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "syscall.h"

int main(int argc, char **argv, char **environment);

/* Nothing calls _start: the stack holds no return address, only argc, then argv, then the environment. */
__asm__(".text\n"
        ".globl _start\n"
        ".type _start, @function\n"
        "_start:\n"
        "    .cfi_startproc\n"
        "    .cfi_undefined rip\n"
        "    xor %ebp, %ebp\n"
        "    mov %rsp, %rdi\n"
        "    call start_main\n"
        "    .cfi_endproc\n"
        ".size _start, . - _start\n");

/* The linker defines these: the bounds of the list of constructors, and the program's own ELF header. */
extern void (*__init_array_start[])(void), (*__init_array_end[])(void);
extern const struct {
    char unused[32];
    uint64_t segments_offset;
    char also_unused[16];
    uint16_t segment_count;
} __ehdr_start;

struct segment {
    uint32_t type, flags;
    uint64_t offset, address, physical_address, file_size, memory_size, alignment;
};

enum { PT_TLS = 7, ARCH_SET_FS = 0x1002 };

static struct segment thread_local_variables(void) {
    const struct segment *segments = (const void *)((uintptr_t)&__ehdr_start + __ehdr_start.segments_offset);
    for (int i = 0; i < __ehdr_start.segment_count; i++) {
        if (segments[i].type == PT_TLS) {
            return segments[i];
        }
    }
    return (struct segment){.alignment = 1};
}

__attribute__((used)) static void start_main(long *stack) {
    /* Compiled code expects %fs to point at a block with its own address first and the stack canary sixth.
       Thread-local variables lie just below it. This function never returns, so its frame can hold both. */
    struct segment variables = thread_local_variables();
    size_t size = (variables.memory_size + variables.alignment - 1) & -variables.alignment;
    size_t alignment = variables.alignment < 16 ? 16 : variables.alignment;
    char room[size + alignment + 6 * sizeof(uintptr_t)];
    memset(room, 0, sizeof room);
    uintptr_t *block = (uintptr_t *)(((uintptr_t)room + size + alignment - 1) & -alignment);
    memcpy((char *)block - size, (const void *)variables.address, variables.file_size);
    block[0] = (uintptr_t)block;
    block[5] = 0xff0a0d5afe57ac00; /* Fixed: it catches accidents, not attackers. */
    system_call(SYS_ARCH_PRCTL, ARCH_SET_FS, (long)block, 0);

    for (void (**constructor)(void) = __init_array_start; constructor < __init_array_end; constructor++) {
        (*constructor)();
    }
    int argc = stack[0];
    char **argv = (char **)(stack + 1);
    exit(main(argc, argv, argv + argc + 1));
}

# Loops whose costs can be worked out by hand. Assemble with --defsym CASE=n. All the code is in one line of the cache.
        .globl _start
        .text
        .balign 4096
_start:
        mov $1000, %ecx
        lea area(%rip), %rdi
.if CASE == 1                   # One load and one store for each of 1000 lines.
1:      incq (%rdi)
        add $64, %rdi
.elseif CASE == 2               # Nine pages take turns in one set of eight ways, and eight of them fit.
1:      mov $LINES, %edx
        mov %rdi, %rsi
2:      mov (%rsi), %rax
        add $4096, %rsi
        dec %edx
        jnz 2b
.elseif CASE == 3               # A load that straddles two lines and two pages, and a call.
1:      mov 4092(%rdi), %rax
        call leaf
.elseif CASE == 4               # Each iteration of rep is one instruction.
1:      push %rcx
        mov $10, %ecx
        rep stosb
        pop %rcx
.endif
        dec %ecx
        jnz 1b
        mov $60, %eax
        xor %edi, %edi
        syscall
leaf:   ret
        .fill 10, 1, 0xcc

        .bss
        .balign 65536
area:   .skip 1 << 20

# System calls as 32-bit programs make them. The exit status is the error of the second.
        .globl  _start
_start: mov     $4, %eax                # write
        mov     $1, %ebx
        movabs  $text + (1 << 32), %rcx # The upper half is ignored.
        mov     $3, %edx
        int     $0x80
        mov     $88, %eax               # reboot, without its magic numbers
        int     $0x80
        neg     %eax
        mov     %eax, %ebx
        mov     $1, %eax                # exit
        int     $0x80

        .data
text:   .ascii  "hi\n"

        .section .note.GNU-stack, "", @progbits

# Assembly language as students write it: no sizes, no call frame information, and labels inside functions.
    .globl _start
    .data
msg: .ascii "hi\n"
count: .quad 5
    .text
_start:
    mov $3,%edi
    call fact
    mov %eax,%edi
    call bad
    mov $60,%eax
    syscall
fact:
    push %rbx
    mov %edi,%ebx
    cmp $1,%edi
    jle base
    dec %edi
    call fact
    imul %ebx,%eax
    pop %rbx
    ret
base:
    mov $1,%eax
done:
    pop %rbx
    ret
bad:
    push %rdi
    ret

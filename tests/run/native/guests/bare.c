/* Needs no C library, so any layout will do. Prints where its variables are, and what they hold. */
static volatile long data = 5, bss[999];

static void print(unsigned long value) {
    char text[17];
    for (int i = 0; i < 16; i++) text[i] = "0123456789abcdef"[value >> (60 - 4 * i) & 15];
    text[16] = '\n';
    long call = 1;
    __asm__ volatile("syscall" : "+a"(call) : "D"(1), "S"(text), "d"(17) : "rcx", "r11", "memory");
}

void _start(void) {
    long heap = 12;
    __asm__ volatile("syscall" : "+a"(heap) : "D"(0) : "rcx", "r11");
    for (int i = 0; i < 999; i++) data += bss[i]++;
    print(data);
    print((long)&data);
    print((long)bss);
    print(heap);
    __asm__ volatile("syscall" : : "a"(60), "D"(0));
}

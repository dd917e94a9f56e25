typedef float four __attribute__((vector_size(16)));

/* The compiler keeps `value` on the stack with movaps, trusting that rsp was a multiple of 16 at the call. */
float first(four value) {
    return value[0];
}

/* The return address has moved rsp by 8, and this does nothing about that before its own call. */
void careless(void);
__asm__(".text\n"
        "careless:\n"
        "    call first\n"
        "    ret\n");

int main(void) {
    careless();
    return 0;
}

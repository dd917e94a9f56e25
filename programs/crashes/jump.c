/* These are the bytes of `mov $42, %eax; ret`, but data may not be executed. */
unsigned char answer[] = {0xb8, 42, 0, 0, 0, 0xc3};

int main(void) {
    int (*function)(void) = (int (*)(void))answer;
    return function();
}

const char *fun2(void) {
    return "b.o";
}

const char *bar(void) {
    return "b.o";
}

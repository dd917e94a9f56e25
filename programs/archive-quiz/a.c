const char *fun1(void) {
    return "a.o";
}

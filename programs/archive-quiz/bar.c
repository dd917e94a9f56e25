const char *bar(void) {
    return "bar.o";
}

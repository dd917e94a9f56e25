int foo(int a, int b) {
    return b - a;
}

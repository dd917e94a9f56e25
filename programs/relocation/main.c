/* The compiler knows the address of none of these, so it leaves three holes for the linker. */
extern int x, y;
int foo(int a, int b);

int main(void) {
    return foo(x, y);
}

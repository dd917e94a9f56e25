/* Prints where the loader put things, and with what rights. */
#include "show.h"
#include <elf.h>
#include <sys/auxv.h>

int data = 5, bss[5000];

static void place(const char *name, const void *address, int with_address) {
    char line[4200], rights[5];
    unsigned long start, end;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps)) {
        if (sscanf(line, "%lx-%lx %4s", &start, &end, rights) == 3 && (unsigned long)address - start < end - start) {
            printf("%s %s %p\n", name, rights, with_address ? address : (void *)end);
        }
    }
}

int main(int argc, char **argv) {
    place("text", main, 1);
    place("rodata", "constant", 1);
    place("data", &data, 1);
    place("bss", &bss[4999], 1);
    place("stack", &argc, 0);
    for (int i = 0; i < argc; i++) puts(argv[i]);
    for (int i = 0; i < 5000; i++) data += bss[i];
    SHOW(data);
    SHOW((long)(argv - 1) % 16);
    SHOW(environ - argv);
    SHOW(getauxval(AT_ENTRY));
    SHOW(getauxval(AT_PHDR));
    SHOW(getauxval(AT_PHNUM));
    SHOW(getauxval(AT_EXECFN));
    SHOW(getauxval(AT_PAGESZ));
    puts((char *)getauxval(AT_PLATFORM));
}

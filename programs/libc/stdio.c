#include <stdio.h>
#include <string.h>

#include "syscall.h"

FILE *stdout = &(FILE){1}, *stderr = &(FILE){2};

size_t fwrite(const void *items, size_t size, size_t count, FILE *stream) {
    size_t done = 0;
    while (done < size * count) {
        long written = system_call(SYS_WRITE, stream->descriptor, (long)items + done, size * count - done);
        if (written <= 0) {
            break;
        }
        done += written;
    }
    return size ? done / size : 0;
}

int fputc(int character, FILE *stream) {
    unsigned char byte = character;
    return fwrite(&byte, 1, 1, stream) ? byte : EOF;
}

int putc(int character, FILE *stream) {
    return fputc(character, stream);
}

int putchar(int character) {
    return fputc(character, stdout);
}

int fputs(const char *text, FILE *stream) {
    size_t length = strlen(text);
    return fwrite(text, 1, length, stream) == length ? 0 : EOF;
}

int puts(const char *text) {
    return fputs(text, stdout) == EOF ? EOF : putchar('\n');
}

/* Nothing is ever held back. */
int fflush(FILE *stream) {
    (void)stream;
    return 0;
}

int getchar(void) {
    unsigned char byte = 0;
    return system_call(SYS_READ, 0, (long)&byte, 1) == 1 ? byte : EOF;
}

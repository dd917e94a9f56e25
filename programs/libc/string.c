/* A compiler may call these even from a program that does not: to copy a structure, for instance. */
#include <stdint.h>
#include <string.h>

void *memcpy(void *to, const void *from, size_t size) {
    void *next = to;
    __asm__ volatile("rep movsb" : "+D"(next), "+S"(from), "+c"(size) : : "memory");
    return to;
}

void *memmove(void *to, const void *from, size_t size) {
    char *out = to;
    const char *in = from;
    int backwards = (uintptr_t)to > (uintptr_t)from;
    for (size_t i = 0; i < size; i++) {
        size_t at = backwards ? size - 1 - i : i;
        out[at] = in[at];
    }
    return to;
}

void *memset(void *to, int byte, size_t size) {
    void *next = to;
    __asm__ volatile("rep stosb" : "+D"(next), "+c"(size) : "a"(byte) : "memory");
    return to;
}

int memcmp(const void *a, const void *b, size_t size) {
    for (const unsigned char *left = a, *right = b; size > 0; size--, left++, right++) {
        if (*left != *right) {
            return *left - *right;
        }
    }
    return 0;
}

int bcmp(const void *a, const void *b, size_t size) {
    return memcmp(a, b, size);
}

void *memchr(const void *bytes, int byte, size_t size) {
    for (const unsigned char *next = bytes; size > 0; size--, next++) {
        if (*next == (unsigned char)byte) {
            return (void *)next;
        }
    }
    return NULL;
}

size_t strlen(const char *text) {
    return (const char *)memchr(text, 0, SIZE_MAX) - text;
}

int strncmp(const char *a, const char *b, size_t limit) {
    for (; limit > 0; limit--, a++, b++) {
        if (*a != *b || *a == 0) {
            return (unsigned char)*a - (unsigned char)*b;
        }
    }
    return 0;
}

int strcmp(const char *a, const char *b) {
    return strncmp(a, b, SIZE_MAX);
}

char *strchr(const char *text, int character) {
    return memchr(text, character, strlen(text) + 1);
}

char *stpcpy(char *to, const char *from) {
    size_t length = strlen(from);
    return (char *)memcpy(to, from, length + 1) + length;
}

char *strcpy(char *to, const char *from) {
    stpcpy(to, from);
    return to;
}

char *strncpy(char *to, const char *from, size_t size) {
    for (size_t i = 0; i < size; i++) {
        to[i] = *from ? *from++ : 0;
    }
    return to;
}

char *strcat(char *to, const char *from) {
    stpcpy(to + strlen(to), from);
    return to;
}

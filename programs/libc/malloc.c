/* The heap: memory above bss, which grows by moving the "program break". Free blocks wait in a list, by address. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "syscall.h"

/* This header comes before each block. Its size, 16, is also the alignment that malloc promises. */
struct block {
    size_t size; /* with the header */
    struct block *next_free;
};

static struct block *free_list;

static struct block *end_of(struct block *block) {
    return (struct block *)((char *)block + block->size);
}

static struct block *grow_heap(size_t size) {
    uintptr_t start = (system_call(SYS_BRK, 0, 0, 0) + sizeof(struct block) - 1) & -sizeof(struct block);
    if ((uintptr_t)system_call(SYS_BRK, start + size, 0, 0) != start + size) {
        return NULL;
    }
    struct block *block = (struct block *)start;
    block->size = size;
    return block;
}

/* Takes the first free block that is large enough, and leaves in the list what is not needed of it. */
static struct block *reuse(size_t size) {
    for (struct block **link = &free_list; *link; link = &(*link)->next_free) {
        struct block *block = *link;
        if (block->size >= size) {
            size_t spare = block->size - size;
            block->size = size;
            *link = block->next_free;
            if (spare > 0) {
                *link = end_of(block);
                **link = (struct block){spare, block->next_free};
            }
            return block;
        }
    }
    return NULL;
}

void *malloc(size_t size) {
    if (size > PTRDIFF_MAX) {
        return NULL;
    }
    size = (size + 2 * sizeof(struct block) - 1) & -sizeof(struct block);
    struct block *block = reuse(size);
    if (!block) {
        block = grow_heap(size);
    }
    return block ? block + 1 : NULL;
}

static void join_with_next(struct block *block) {
    if (end_of(block) == block->next_free) {
        block->size += block->next_free->size;
        block->next_free = block->next_free->next_free;
    }
}

void free(void *memory) {
    if (!memory) {
        return;
    }
    struct block *block = (struct block *)memory - 1, *previous = NULL, **link = &free_list;
    while (*link && *link < block) {
        previous = *link;
        link = &previous->next_free;
    }
    block->next_free = *link;
    *link = block;
    join_with_next(block);
    if (previous) {
        join_with_next(previous);
    }
}

void *calloc(size_t count, size_t size) {
    size_t total;
    void *memory = __builtin_mul_overflow(count, size, &total) ? NULL : malloc(total);
    return memory ? memset(memory, 0, total) : NULL;
}

void *realloc(void *memory, size_t size) {
    if (!memory) {
        return malloc(size);
    }
    size_t old_size = ((struct block *)memory - 1)->size - sizeof(struct block);
    if (size <= old_size) {
        return memory;
    }
    void *larger = malloc(size);
    if (larger) {
        memcpy(larger, memory, old_size);
        free(memory);
    }
    return larger;
}

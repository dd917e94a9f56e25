/* `many KIND N` has N mappings, threads or directory entries at once, and then gives them up. */
#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static pthread_barrier_t everyone;

static int mappings(int count) {
    char **pages = calloc(count, sizeof *pages);
    int failures = 0;
    /* Neighbours differ in their rights, so that they stay apart. */
    for (int i = 0; i < count; i++) {
        pages[i] = mmap(NULL, 4096, i % 2 ? PROT_READ : PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (i % 2 == 0) *pages[i] = 1;
    }
    for (int i = 0; i < count; i++) failures += munmap(pages[i], 4096) != 0;
    free(pages);
    return failures;
}

static void *meet(void *unused) {
    pthread_barrier_wait(&everyone);
    return unused;
}

static int threads(int count) {
    pthread_t *all = calloc(count, sizeof *all);
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 16);
    pthread_barrier_init(&everyone, NULL, count);
    int failures = 0;
    for (int i = 0; i < count; i++) failures += pthread_create(&all[i], &small, meet, NULL) != 0;
    for (int i = 0; i < count; i++) pthread_join(all[i], NULL);
    free(all);
    return failures;
}

static int entries(int count) {
    for (int i = 0; i < count; i++) {
        char name[32];
        snprintf(name, sizeof name, "entry-%d", i);
        close(creat(name, 0644));
    }
    DIR *folder = opendir(".");
    for (const struct dirent *entry; (entry = readdir(folder));)
        count -= !strncmp(entry->d_name, "entry-", 6) && !unlink(entry->d_name);
    closedir(folder);
    return count;
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    int (*kind)(int) = !strcmp(argv[1], "mappings") ? mappings : !strcmp(argv[1], "threads") ? threads : entries;
    return kind(atoi(argv[2])) != 0;
}

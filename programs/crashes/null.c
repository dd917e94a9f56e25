#include <stdio.h>

struct node {
    int value;
    struct node *next;
};

/* This expects the list to be longer than it is. */
static int nth(const struct node *list, int index) {
    while (index-- > 0) {
        list = list->next;
    }
    return list->value;
}

int main(void) {
    struct node second = {2, NULL}, first = {1, &second};
    printf("%d\n", nth(&first, 2));
    return 0;
}

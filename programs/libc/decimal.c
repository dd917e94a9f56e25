/* A double is an integer times a power of two. Since 1/2 is 5/10, its decimal digits come from multiplying alone. */
#include "decimal.h"

#include <stdint.h>
#include <string.h>

/* Sets the digits, read as an integer, to digits * factor + carry. */
static void multiply_add(struct decimal *number, uint64_t factor, uint64_t carry) {
    for (int i = number->count - 1; i >= 0; i--) {
        carry += number->digits[i] * factor;
        number->digits[i] = carry % 10;
        carry /= 10;
    }
    for (; carry > 0; carry /= 10, number->point++) {
        memmove(number->digits + 1, number->digits, number->count++);
        number->digits[0] = carry % 10;
    }
}

static void drop_trailing_zeros(struct decimal *number) {
    while (number->count > 0 && number->digits[number->count - 1] == 0) {
        number->count--;
    }
}

void __decimal_from(struct decimal *number, double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    uint64_t integer = bits & ((1UL << 52) - 1);
    int exponent = bits >> 52 & 0x7ff;
    integer |= (uint64_t)(exponent > 0) << 52;
    exponent = integer == 0 ? 0 : (exponent > 0 ? exponent : 1) - 1075;

    number->count = 0;
    number->point = integer == 0 ? 1 : exponent < 0 ? exponent : 0;
    multiply_add(number, 1, integer);
    for (int left = exponent < 0 ? -exponent : exponent; left > 0;) {
        uint64_t factor = 1;
        for (; left > 0 && factor < UINT32_MAX; left--) {
            factor *= exponent < 0 ? 5 : 2;
        }
        multiply_add(number, factor, 0);
    }
    drop_trailing_zeros(number);
}

void __decimal_round(struct decimal *number, long count) {
    if (count >= number->count) {
        return;
    }
    int next = count < 0 ? 0 : number->digits[count];
    int is_tie = next == 5 && count + 1 == number->count;
    int round_up = is_tie ? count > 0 && number->digits[count - 1] % 2 : next >= 5;
    number->count = count < 0 ? 0 : count;
    multiply_add(number, 1, round_up);
    drop_trailing_zeros(number);
}

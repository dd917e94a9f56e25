/* The exact decimal digits of a double, for printf. */
#pragma once

struct decimal {
    char digits[800]; /* values 0 to 9, most significant first; no double has more than 767 */
    int count;        /* without trailing zeros */
    int point;        /* how many digits come before the decimal point; 0.05 has -1 */
};

/* Converts a finite number, without its sign. */
void __decimal_from(struct decimal *number, double value);

/* Keeps `count` digits. A tie goes to the even neighbour. */
void __decimal_round(struct decimal *number, long count);

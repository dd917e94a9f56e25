/* printf and its family: %d %i %u %o %x %X %c %s %p %f %F %e %E %g %G %%, with flags, width and precision. */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "decimal.h"

/* Where characters go: a buffer that is emptied into a stream, or else one that drops what does not fit. */
struct sink {
    FILE *stream;
    char *buffer;
    size_t capacity, used, total;
    bool failed;
};

/* One conversion, such as %-8.3f. */
struct spec {
    bool left, plus, space, alternate, zero;
    int width, precision; /* the precision is negative if none is given */
    int size;             /* of the argument, in bytes */
    char conversion;
};

static void flush(struct sink *sink) {
    sink->failed |= fwrite(sink->buffer, 1, sink->used, sink->stream) != sink->used;
    sink->used = 0;
}

static void put(struct sink *sink, char character) {
    if (sink->stream && sink->used == sink->capacity) {
        flush(sink);
    }
    if (sink->used < sink->capacity) {
        sink->buffer[sink->used++] = character;
    }
    sink->total++;
}

static void repeat(struct sink *sink, char character, long count) {
    while (count-- > 0) {
        put(sink, character);
    }
}

/* Starts a field whose body will be `length` characters. Returns how many spaces must follow the body. */
static long open_field(struct sink *sink, struct spec spec, const char *prefix, long length) {
    long padding = spec.width - length - (long)strlen(prefix);
    repeat(sink, ' ', spec.left || spec.zero ? 0 : padding);
    while (*prefix) {
        put(sink, *prefix++);
    }
    repeat(sink, '0', !spec.left && spec.zero ? padding : 0);
    return spec.left ? padding : 0;
}

static void put_text(struct sink *sink, struct spec spec, const char *prefix, const char *text, long length) {
    spec.zero = false;
    long padding = open_field(sink, spec, prefix, length);
    for (long i = 0; i < length; i++) {
        put(sink, text[i]);
    }
    repeat(sink, ' ', padding);
}

static const char *sign(struct spec spec, bool negative) {
    return negative ? "-" : spec.plus ? "+" : spec.space ? " " : "";
}

static void put_integer(struct sink *sink, struct spec spec, const char *prefix, uint64_t value, unsigned base) {
    char digits[22];
    int count = 0;
    for (; value > 0; value /= base) {
        digits[count++] = (spec.conversion == 'X' ? "0123456789ABCDEF" : "0123456789abcdef")[value % base];
    }
    long zeros = (spec.precision < 0 ? 1 : spec.precision) - count;
    if (zeros <= 0) {
        zeros = base == 8 && spec.alternate;
    }
    spec.zero &= spec.precision < 0;
    long padding = open_field(sink, spec, prefix, zeros + count);
    repeat(sink, '0', zeros);
    while (count > 0) {
        put(sink, digits[--count]);
    }
    repeat(sink, ' ', padding);
}

static void put_digits(struct sink *sink, const struct decimal *number, long from, long to) {
    for (long i = from; i < to; i++) {
        put(sink, '0' + (i >= 0 && i < number->count ? number->digits[i] : 0));
    }
}

static void put_double(struct sink *sink, struct spec spec, double value) {
    const char *prefix = sign(spec, __builtin_signbit(value));
    bool capitals = spec.conversion < 'a';
    if (!__builtin_isfinite(value)) {
        put_text(sink, spec, prefix, value != value ? (capitals ? "NAN" : "nan") : (capitals ? "INF" : "inf"), 3);
        return;
    }
    struct decimal number;
    __decimal_from(&number, value);
    char style = spec.conversion | ('a' - 'A');
    long decimals = spec.precision < 0 ? 6 : spec.precision;
    if (style == 'g') {
        long significant = decimals > 0 ? decimals : 1;
        __decimal_round(&number, significant);
        style = number.point > -4 && number.point <= significant ? 'f' : 'e';
        decimals = (spec.alternate ? significant : number.count) - (style == 'f' ? number.point : 1);
        decimals = decimals < 0 ? 0 : decimals;
    }
    __decimal_round(&number, (style == 'f' ? number.point : 1) + decimals);

    int point = style == 'f' ? number.point : 1, whole_digits = point > 0 ? point : 1;
    int exponent = number.point > 0 ? number.point - 1 : 1 - number.point;
    bool has_point = decimals > 0 || spec.alternate;
    int exponent_length = style == 'f' ? 0 : exponent < 100 ? 4 : 5;
    long padding = open_field(sink, spec, prefix, whole_digits + has_point + decimals + exponent_length);
    put_digits(sink, &number, point - whole_digits, point);
    repeat(sink, '.', has_point);
    put_digits(sink, &number, point, point + decimals);
    if (style == 'e') {
        put(sink, capitals ? 'E' : 'e');
        put_integer(sink, (struct spec){.precision = 2}, number.point > 0 ? "+" : "-", exponent, 10);
    }
    repeat(sink, ' ', padding);
}

static int read_number(const char **format, va_list arguments) {
    if (**format == '*') {
        ++*format;
        return va_arg(arguments, int);
    }
    int number = 0;
    while (**format >= '0' && **format <= '9') {
        number = number * 10 + (*(*format)++ - '0');
    }
    return number;
}

/* Reads what follows a %, and leaves `format` at the conversion's letter. */
static struct spec read_spec(const char **format, va_list arguments) {
    struct spec spec = {.precision = -1, .size = sizeof(int)};
    for (char flag; (flag = **format) && strchr("-+ #0", flag); ++*format) {
        spec.left |= flag == '-';
        spec.plus |= flag == '+';
        spec.space |= flag == ' ';
        spec.alternate |= flag == '#';
        spec.zero |= flag == '0';
    }
    spec.width = read_number(format, arguments);
    if (spec.width < 0) {
        spec.left = true;
        spec.width = -spec.width;
    }
    if (**format == '.') {
        ++*format;
        spec.precision = read_number(format, arguments);
    }
    for (char length; (length = **format) && strchr("hljztL", length); ++*format) {
        spec.size = length == 'h' ? spec.size / 2 : length == 'L' ? 16 : 8;
    }
    spec.conversion = **format;
    return spec;
}

static void convert(struct sink *sink, struct spec spec, va_list arguments) {
    char letter = spec.conversion;
    if (strchr("diuoxX", letter)) {
        int spare_bits = spec.size >= 8 ? 0 : 64 - 8 * spec.size;
        uint64_t bits = (spec.size >= 8 ? va_arg(arguments, uint64_t) : va_arg(arguments, unsigned)) << spare_bits;
        if (letter == 'd' || letter == 'i') {
            uint64_t value = (int64_t)bits >> spare_bits;
            put_integer(sink, spec, sign(spec, (int64_t)value < 0), (int64_t)value < 0 ? -value : value, 10);
        } else {
            const char *prefix = !spec.alternate || !bits ? "" : letter == 'x' ? "0x" : letter == 'X' ? "0X" : "";
            put_integer(sink, spec, prefix, bits >> spare_bits, letter == 'u' ? 10 : letter == 'o' ? 8 : 16);
        }
    } else if (strchr("fFeEgG", letter)) {
        put_double(sink, spec, spec.size == 16 ? (double)va_arg(arguments, long double) : va_arg(arguments, double));
    } else if (letter == 'p') {
        uintptr_t address = (uintptr_t)va_arg(arguments, void *);
        address ? put_integer(sink, spec, "0x", address, 16) : put_text(sink, spec, "", "(nil)", 5);
    } else if (letter == 's') {
        const char *text = va_arg(arguments, const char *);
        text = text ? text : "(null)";
        const char *end = memchr(text, 0, spec.precision < 0 ? SIZE_MAX : (size_t)spec.precision);
        put_text(sink, spec, "", text, end ? end - text : spec.precision);
    } else if (letter == 'c') {
        char character = va_arg(arguments, int);
        put_text(sink, spec, "", &character, 1);
    } else if (letter == '%') {
        put(sink, '%');
    } else {
        sink->failed = true;
    }
}

static int print(struct sink *sink, const char *format, va_list arguments) {
    for (; *format && !sink->failed; format++) {
        if (*format != '%') {
            put(sink, *format);
            continue;
        }
        format++;
        struct spec spec = read_spec(&format, arguments);
        if (spec.conversion == 0) {
            sink->failed = true;
            break;
        }
        convert(sink, spec, arguments);
    }
    if (sink->stream) {
        flush(sink);
    }
    return sink->failed ? -1 : (int)sink->total;
}

int vfprintf(FILE *stream, const char *format, va_list arguments) {
    char buffer[256];
    return print(&(struct sink){.stream = stream, .buffer = buffer, .capacity = sizeof buffer}, format, arguments);
}

int vprintf(const char *format, va_list arguments) {
    return vfprintf(stdout, format, arguments);
}

int vsnprintf(char *buffer, size_t size, const char *format, va_list arguments) {
    struct sink sink = {.buffer = buffer, .capacity = size > 0 ? size - 1 : 0};
    int total = print(&sink, format, arguments);
    if (size > 0) {
        buffer[sink.used] = 0;
    }
    return total;
}

/* The body of a function that passes the arguments after `format` on to `call`, as `arguments`. */
#define FORWARD(call)            \
    va_list arguments;           \
    va_start(arguments, format); \
    int total = call;            \
    va_end(arguments);           \
    return total

int printf(const char *format, ...) {
    FORWARD(vprintf(format, arguments));
}

int fprintf(FILE *stream, const char *format, ...) {
    FORWARD(vfprintf(stream, format, arguments));
}

int sprintf(char *buffer, const char *format, ...) {
    FORWARD(vsnprintf(buffer, SIZE_MAX, format, arguments));
}

int snprintf(char *buffer, size_t size, const char *format, ...) {
    FORWARD(vsnprintf(buffer, size, format, arguments));
}

// Parses numbers into a map, and throws for each one that is malformed.
#include <iostream>
#include <map>
#include <stdexcept>
#include <string>

static long parse(const std::string &text, size_t at = 0) {
    if (at == text.size()) return 0;
    if (!isdigit(text[at])) throw std::invalid_argument("not a digit in " + text);
    return text[at] - '0' + 10 * parse(text, at + 1);
}

int main() {
    std::map<std::string, long> numbers;
    long failures = 0;
    for (long i = 0; i < 300000; i++) {
        std::string text = std::to_string(i * 7919 % 100003) + (i % 5 ? "" : "x");
        try {
            numbers[text] += parse(text);
        } catch (const std::exception &) {
            failures++;
        }
    }
    std::cout << numbers.size() << ' ' << failures << '\n';
}

// Methods, references, base classes and templates.
#include <string>
#include <vector>

volatile long sink;

extern "C" __attribute__((noinline)) void stop(long value) {
    sink = value;
}

namespace shapes {
struct Named {
    int id = 3;
};

struct Box : Named {
    double side = 1.25;
    __attribute__((noinline)) long measure(const int &scale, bool round) const {
        long area = static_cast<long>(side * side * scale) + round;
        stop(area);
        return area + id + sink;
    }
};
} // namespace shapes

template <typename T> __attribute__((noinline)) long apply(const T &shape, int scale) {
    return shape.measure(scale, scale > 1) + 1;
}

int main(int argc, char **) {
    std::string title = "a title that is too long to lie inside its string";
    std::vector<int> sizes = {argc + 15, 20, 30};
    shapes::Box box;
    return apply(box, sizes[0]) == static_cast<long>(title.size());
}

//! Slices, strings, tuples and enums.

use std::hint::black_box;

enum Shape {
    Circle { radius: u32 },
    Empty,
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn stop(value: i64) {
    black_box(value);
}

#[inline(never)]
fn measure(shape: &Shape, scale: i64, label: &str, limit: Option<u8>) -> i64 {
    let size = match shape {
        Shape::Circle { radius } => i64::from(*radius) * scale,
        Shape::Empty => 0,
    };
    stop(size);
    black_box((size, label, limit)).0 + scale
}

fn main() {
    let shapes = [Shape::Circle { radius: 4 }, Shape::Empty];
    let numbers: Vec<u16> = (1..4).collect();
    let title = String::from("crab");
    let pair = (-2i32, 1.5f64);
    let total = measure(black_box(&shapes[0]), black_box(3), black_box("label"), black_box(Some(9)));
    black_box((total, &numbers, &title, &pair));
}

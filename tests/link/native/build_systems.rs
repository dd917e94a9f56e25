//! CMake, Meson and libtool take mini64-ld for a GNU linker, and build a shared library and a program with it.

use super::{SQUARE_OUTPUT, Scratch, assert_contains};

/// Runs `script`, which must build `program`. Returns what it printed.
fn build(script: &str, program: &str) -> String {
    let scratch = Scratch::with_glibc();
    let sources = "cp fixtures/project/* programs/square/*.c .; export LDFLAGS=-B$PWD/ours CC=gcc";
    let printed = scratch.run(&format!("{sources}; {script}"));
    assert_eq!(scratch.run(program), SQUARE_OUTPUT);
    scratch.inspect(program);
    assert_contains(&scratch.run(&format!("readelf -d {program}")), &["[libsqr.so.1]"]);
    printed
}

#[test]
fn cmake() {
    // Installing rewrites the run path in place.
    let script = "cmake -G Ninja -B build -DCMAKE_INSTALL_PREFIX=$PWD/root -DCMAKE_INSTALL_RPATH='$ORIGIN/../lib' \
        -DCMAKE_INSTALL_LIBDIR=lib; ninja -C build install; rm -r build";
    build(script, "root/bin/square");
}

#[test]
fn meson() {
    assert_contains(
        &build("meson setup build; ninja -C build", "build/square"),
        &["linker for the host machine: gcc ld.bfd"],
    );
}

#[test]
fn libtool() {
    let script = "cat >configure.ac <<'END'
AC_INIT([square], [1])
AC_CONFIG_AUX_DIR([.])
LT_INIT([disable-static])
AC_OUTPUT
END
        libtoolize -qi; aclocal; autoconf; ./configure LD=$PWD/ours/ld
        ./libtool --mode=compile gcc -c sqr.c
        link=\"./libtool --mode=link gcc -Wc,$LDFLAGS\"
        $link sqr.lo -o libsqr.la -rpath $PWD/.libs -version-info 1 -export-symbols-regex sqr
        $link m.c libsqr.la -no-install -o square";
    assert_contains(
        &build(script, "./square"),
        &["is GNU ld... yes", "supports shared libraries... yes", "-version-script"],
    );
}

//! `mini64-ld`: the linker alone, with GNU ld's command line, for compilers to call.

#[global_allocator]
static ALLOCATOR: mini64_linker::Arena = mini64_linker::Arena;

fn main() {
    mini64_linker::run_and_exit(std::env::args_os().skip(1))
}

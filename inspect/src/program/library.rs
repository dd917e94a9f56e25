//! Tells the toolchain's code from the user's, so that pictures can fold it away. An executable does not record this,
//! so these are rules of thumb.

/// Shared objects that come with a C, C++ or Rust toolchain.
pub fn is_library_file(name: &str) -> bool {
    const NAMES: &str =
        "ld libc libm libdl libpthread librt libutil libresolv libgcc_s libstdc++ libc++ libc++abi libstd";
    NAMES.split(' ').any(|known| name.split(['.', '-']).next() == Some(known))
}

/// A source file that was compiled in `folder`, as part of a toolchain.
pub fn is_library_unit(folder: &str, name: &str) -> bool {
    const FOLDERS: [&str; 6] = ["programs/libc/", "/rustc/", "/rust/deps/", "/libgcc/", "/sysdeps/", "/musl-"];
    let path = format!("{folder}/{name}");
    FOLDERS.iter().any(|known| path.contains(known))
        // musl, as distributions build it.
        || matches!(folder, "" | ".") && ["crt/", "src/", "ldso/"].iter().any(|known| name.starts_with(known)) && is_musl(name)
}

fn is_musl(name: &str) -> bool {
    const PARTS: &str =
        "env errno exit internal locale malloc math mman multibyte signal stdio stdlib string thread time unistd";
    let mut parts = name.split('/');
    parts.next() != Some("src") || parts.next().is_some_and(|part| PARTS.split(' ').any(|known| known == part))
}

/// A header or generic function of a standard library, which is compiled with the user's code.
pub fn is_library_source(path: &str) -> bool {
    ["/usr/include/", "/lib/gcc/", "/lib/clang/", "/rustc/", "/rustlib/", "/rust/deps/"]
        .iter()
        .any(|known| path.contains(known))
}

/// A name that the language reserves for its implementation, or one of a few that the C library has in odd places.
pub fn is_library_name(name: &str) -> bool {
    const PREFIXES: [&str; 10] =
        ["_", "std::", "core::", "alloc::", "<std::", "<core::", "<alloc::", "{", "typeinfo", "DW.ref."];
    const OTHERS: &str = "abort data_start stdin stdout stderr environ optarg opterr optind optopt tzname timezone daylight signgam \
        program_invocation_name program_invocation_short_name obstack_exit_failure obstack_alloc_failed_handler";
    PREFIXES.iter().any(|prefix| name.starts_with(prefix)) || OTHERS.split_whitespace().any(|known| known == name)
}

/// The name in an `STT_FILE` symbol. Distributions strip it from their archives, and linkers then use the member's.
pub fn is_library_object(name: &str) -> bool {
    name.ends_with(".o") || name.ends_with(".lo") || name == "crtstuff.c"
}

//! The sorts of argument. Each has a type, to which its register is cut, and a way to be shown in a trace.

macro_rules! sorts {
    ($($(#[$doc:meta])* $name:ident: $type:ty,)*) => {
        #[derive(Clone, Copy, PartialEq)]
        pub(super) enum Sort {
            $($(#[$doc])* $name,)*
        }

        pub(super) mod types {
            $(pub type $name = $type;)*
        }
    };
}

sorts! {
    Int: i32,
    Long: i64,
    Size: u64,
    /// A size or count of 32 bits.
    Length: u32,
    Pointer: u64,
    Flags: u32,
    /// Permission bits.
    Mode: u32,
    /// A descriptor of a directory, or `AT_FDCWD`.
    At: i32,
    /// A pointer to a string.
    Text: u64,
    /// A pointer to pointers to strings, of which the last is null.
    Texts: u64,
    /// A pointer to as many bytes as the next argument says.
    Given: u64,
    /// A pointer to as many bytes as the call returns.
    Filled: u64,
    Signal: i32,
    OpenFlags: u32,
    Protection: u32,
    MapFlags: u32,
}

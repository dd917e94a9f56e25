//! The ways in which a link fails.

use std::fmt;

/// What to tell someone who asks for dynamic linking.
pub const STATIC_ONLY: &str = "mini64-ld makes only static executables: pass -static or -static-pie to the compiler";

/// Why a link failed. It may print as several lines. Control characters in names are escaped.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Code or data refers to a symbol that nothing defines.
    #[error("{location}: undefined reference to `{symbol}'")]
    Undefined {
        /// The symbol, demangled.
        symbol: String,
        /// Where the reference is.
        location: Location,
    },
    /// Two objects define the same symbol.
    #[error("{second}: multiple definition of `{symbol}'; first defined in {first}")]
    Duplicate {
        /// The symbol, demangled.
        symbol: String,
        /// The object that defined it first.
        first: String,
        /// The object that defined it again.
        second: String,
    },
    /// A reference cannot be filled in.
    #[error("{location}: {reason}")]
    Relocation {
        /// Where the reference is.
        location: Location,
        /// What stands in the way.
        reason: String,
    },
    /// An input is missing, damaged or of the wrong kind, or the output cannot be written.
    #[error("{file}: {reason}")]
    File {
        /// The file, or `ARCHIVE(MEMBER)`.
        file: String,
        /// What is wrong with it.
        reason: String,
    },
    /// The request needs something that this linker does not do.
    #[error("{0}")]
    Unsupported(String),
    /// The program does not fit in what is named.
    #[error("the program is too large for {0}")]
    TooLarge(&'static str),
    /// More than one thing is wrong.
    #[error(fmt = list)]
    Several {
        /// The first errors.
        errors: Vec<Error>,
        /// How many more there were.
        omitted: usize,
    },
}

fn list(errors: &[Error], omitted: &usize, formatter: &mut fmt::Formatter) -> fmt::Result {
    let lines = errors.iter().map(Error::to_string).chain((*omitted > 0).then(|| format!("and {omitted} more errors")));
    formatter.write_str(&lines.collect::<Vec<_>>().join("\n"))
}

impl Error {
    pub(crate) fn file(file: impl fmt::Display, reason: impl fmt::Display) -> Self {
        Self::File { file: file.to_string(), reason: reason.to_string() }
    }

    /// Fails if there are any `errors`. Of the `count` that there are, it takes only as many as a person would read.
    pub(crate) fn check(count: usize, errors: impl Iterator<Item = Self>) -> Result<(), Self> {
        const SHOWN: usize = 100;
        let omitted = count.saturating_sub(SHOWN);
        let mut errors: Vec<_> = errors.take(SHOWN).collect();
        match errors.len() {
            0 => Ok(()),
            1 => Err(errors.remove(0)),
            _ => Err(Self::Several { errors, omitted }),
        }
    }
}

/// A place in an input.
#[derive(Clone, Debug)]
pub struct Location {
    /// The object file, or `ARCHIVE(MEMBER)`.
    pub file: String,
    /// The function that the place is in, demangled.
    pub function: Option<String>,
    /// The section that the place is in.
    pub section: String,
    /// How far into the section it is.
    pub offset: u64,
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}: ", self.file)?;
        if let Some(function) = &self.function {
            write!(formatter, "in function `{function}' ")?;
        }
        write!(formatter, "({}+{:#x})", self.section, self.offset)
    }
}

//! The ways in which a link fails.

use std::fmt;

/// Why a link failed. It may print as several lines, and those that are indented are notes on the line before.
/// Control characters in names are escaped.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Code or data refers to a symbol that nothing defines.
    #[error("{location}: undefined reference to `{symbol}'{notes}")]
    Undefined {
        /// The symbol, demangled.
        symbol: String,
        /// Where the reference is.
        location: Box<Location>,
        /// Likely causes and cures.
        notes: Notes,
    },
    /// Two objects define the same symbol.
    #[error("{second}: multiple definition of `{symbol}'; first defined in {first}{notes}")]
    Duplicate {
        /// The symbol, demangled.
        symbol: String,
        /// The object that defined it first.
        first: String,
        /// The object that defined it again.
        second: String,
        /// Where in the source the two are, and likely causes and cures.
        notes: Notes,
    },
    /// A reference cannot be filled in.
    #[error("{location}: {reason}{notes}")]
    Relocation {
        /// Where the reference is.
        location: Box<Location>,
        /// What stands in the way.
        reason: String,
        /// Likely causes and cures.
        notes: Notes,
    },
    /// An input is missing, damaged or of the wrong kind, or the output cannot be written.
    #[error("{file}: {reason}")]
    File {
        /// The file, or `ARCHIVE(MEMBER)`.
        file: String,
        /// What is wrong with it.
        reason: String,
    },
    /// What a script or an option asks for cannot be done with these inputs.
    #[error("{0}")]
    Script(String),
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

    /// Fails if there are any `errors`.
    pub(crate) fn check(errors: Vec<Self>) -> Result<(), Self> {
        Self::check_lazily(errors.len(), errors.into_iter())
    }

    /// Of the `count` errors that there are, it takes only as many as a person would read.
    pub(crate) fn check_lazily(count: usize, errors: impl Iterator<Item = Self>) -> Result<(), Self> {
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

/// Sentences that help with an error.
#[derive(Clone, Debug, Default)]
pub struct Notes(pub Vec<String>);

impl fmt::Display for Notes {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().try_for_each(|note| write!(formatter, "\n  note: {note}"))
    }
}

/// A place in an input.
#[derive(Clone, Debug)]
pub struct Location {
    /// The object file, or `ARCHIVE(MEMBER)`.
    pub file: String,
    /// The function that the place is in, demangled.
    pub function: Option<String>,
    /// `FILE:LINE` in the source, if the object has debugging information.
    pub source: Option<String>,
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
        if let Some(source) = &self.source {
            write!(formatter, "at {source} ")?;
        }
        write!(formatter, "({}+{:#x})", self.section, self.offset)
    }
}

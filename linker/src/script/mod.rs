//! Linker scripts: the little language in which kernels and firmware say what goes at which address.
//!
//! This folder reads scripts. `claims.rs` matches their patterns with input sections, and `layout/` runs them.

pub mod claims;
mod commands;
pub mod expression;
pub mod matcher;
pub mod pattern;
mod scanner;
mod sections;
pub mod version;

use object::elf;

use self::expression::Expr;
use self::scanner::Scanner;
use self::version::Version;
use crate::name::printable;

/// The text of a name or a pattern.
pub type Text = Vec<u8>;

/// What the linker scripts, version scripts and `--defsym` options of a link say, taken together.
#[derive(Clone, Debug, Default)]
pub struct Script {
    pub(crate) entry: Option<Text>,
    pub(crate) externs: Vec<Text>,
    /// Whether there is a `SECTIONS` command, which replaces the default layout.
    pub(crate) has_sections: bool,
    pub(crate) is_binary: bool,
    /// Whether it says where the data that becomes read-only ends.
    pub(crate) has_relro: bool,
    /// What is done outside any output section, in order.
    pub(crate) steps: Vec<Step>,
    pub(crate) statements: Vec<Statement>,
    pub(crate) outputs: Vec<Output>,
    pub(crate) rules: Vec<Rule>,
    pub(crate) regions: Vec<Region>,
    pub(crate) headers: Vec<Header>,
    pub(crate) versions: Vec<Version>,
    /// The patterns of `--dynamic-list` and `--export-dynamic-symbol`.
    pub(crate) exported: Vec<version::Pattern>,
}

/// An index into one of the lists in [`Script`].
#[derive(Clone, Copy, Debug)]
pub enum Step {
    Statement(usize),
    Output(usize),
    Rule(usize),
}

#[derive(Clone, Debug)]
pub enum Statement {
    /// `. = VALUE`
    Move(Expr),
    Assign(Assignment),
    Assert(Expr, Text),
    /// `BYTE`, `SHORT`, `LONG` or `QUAD`, with its size.
    Data(u8, Expr),
    Fill(Vec<u8>),
}

#[derive(Clone, Debug)]
pub struct Assignment {
    pub name: Text,
    pub value: Expr,
    pub condition: Condition,
    pub is_hidden: bool,
    /// Within an output section, a plain number counts from the section's start.
    pub is_in_section: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Always,
    /// `PROVIDE`: only if something refers to the symbol and nothing defines it.
    IfNeeded,
    /// `x = DEFINED(x) ? x : VALUE`
    IfUndefined,
}

impl Condition {
    pub fn is_always(self) -> bool {
        self == Self::Always
    }
}

/// An output section: `NAME ADDRESS : AT(LOAD_ADDRESS) ALIGN(ALIGNMENT) { BODY } >REGION AT>LOAD_REGION :HEADER =FILL`.
#[derive(Clone, Debug, Default)]
pub struct Output {
    pub name: Text,
    pub address: Option<Expr>,
    pub load_address: Option<Expr>,
    pub alignment: Option<Expr>,
    pub input_alignment: Option<u32>,
    /// `(NOLOAD)`: it takes memory, but no room in the file.
    pub is_uninitialised: bool,
    pub body: Vec<Step>,
    pub region: Option<Text>,
    pub load_region: Option<Text>,
    pub headers: Vec<Text>,
    pub fill: Vec<u8>,
}

/// `FILE(SECTION...)`: which input sections go at this point.
#[derive(Clone, Debug, Default)]
pub struct Rule {
    pub file: Text,
    pub excluded_files: Vec<Text>,
    /// Each pattern, with the files that are excluded from it alone.
    pub sections: Vec<(Text, Vec<Text>)>,
    pub order: Order,
    /// `KEEP`: garbage collection must leave them.
    pub keeps: bool,
    pub discards: bool,
}

/// A way to sort input sections.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    /// As on the command line.
    #[default]
    AsGiven,
    /// By name.
    Name,
    /// From the most aligned to the least.
    Alignment,
    /// By the number at the end of the name, as constructors are.
    Priority,
}

/// A line of `MEMORY`.
#[derive(Clone, Debug)]
pub struct Region {
    pub name: Text,
    pub attributes: Text,
    pub origin: u64,
    pub length: u64,
}

impl Region {
    /// Whether its attributes, such as `rx` or `r!w`, invite a section that names no region.
    pub fn suits(&self, flags: elf::SectionFlags) -> bool {
        let holds = |attribute: &u8| match attribute {
            b'r' => !flags.contains(elf::SHF_WRITE),
            b'w' => flags.contains(elf::SHF_WRITE),
            b'x' => flags.contains(elf::SHF_EXECINSTR),
            _ => b"ail".contains(attribute),
        };
        let mut halves = self.attributes.splitn(2, |&byte| byte == b'!').map(|half| half.iter().any(holds));
        (halves.next(), halves.next().unwrap_or(false)) == (Some(true), false)
    }
}

/// A line of `PHDRS`.
#[derive(Clone, Debug)]
pub struct Header {
    pub name: Text,
    pub kind: elf::ProgramType,
    pub flags: Option<elf::ProgramFlags>,
    pub holds_headers: bool,
}

/// What a script asks of the file system.
#[derive(Debug, Default)]
pub struct Requests {
    /// The `INPUT` and `GROUP` commands.
    pub lists: Vec<FileList>,
    /// The `SEARCH_DIR` commands.
    pub folders: Vec<Text>,
}

/// The files of one `INPUT` or `GROUP` command.
#[derive(Debug)]
pub struct FileList {
    /// Whether its archives are searched round and round.
    pub is_group: bool,
    /// Each with whether it stands within `AS_NEEDED`.
    pub names: Vec<(Text, bool)>,
}

/// Gives the contents of the file that an `INCLUDE` names, or says why not.
pub type Include<'a> = &'a mut dyn FnMut(&[u8]) -> Result<Vec<u8>, String>;

struct Parser<'a> {
    text: Scanner,
    script: &'a mut Script,
    include: Include<'a>,
    requests: Requests,
}

impl Script {
    /// Adds the commands of a linker script. An error names the line.
    pub fn add(&mut self, text: &[u8], include: Include) -> Result<Requests, String> {
        let mut parser = Parser { text: Scanner::new(text), script: self, include, requests: Requests::default() };
        parser.commands().map_err(|reason| parser.text.at_line(&reason))?;
        parser.script.has_relro |= parser.text.has_relro_end;
        Ok(parser.requests)
    }

    /// Adds `SYMBOL=EXPRESSION`, as `--defsym` does.
    pub fn define(&mut self, text: &[u8]) -> Result<(), String> {
        let mut text = Scanner::new(text);
        let statement = commands::assignment(&mut text)?.ok_or("expected SYMBOL=EXPRESSION")?;
        text.expect_end()?;
        let step = self.add_statement(statement);
        self.steps.push(step);
        Ok(())
    }

    fn add_statement(&mut self, statement: Statement) -> Step {
        self.statements.push(statement);
        Step::Statement(self.statements.len() - 1)
    }

    /// The region of `MEMORY` called `name`, with its position.
    pub(crate) fn region(&self, name: &[u8]) -> Result<(usize, &Region), String> {
        let found = self.regions.iter().enumerate().find(|(_, region)| region.name == name);
        found.ok_or_else(|| format!("MEMORY defines no region called {}", printable(name)))
    }

    pub(crate) fn assignments(&self) -> impl DoubleEndedIterator<Item = &Assignment> {
        self.statements.iter().filter_map(|statement| match statement {
            Statement::Assign(assignment) => Some(assignment),
            _ => None,
        })
    }

    /// The symbols that the script reads, but for those that it reads only to `PROVIDE` others.
    pub(crate) fn symbols_used(&self) -> Vec<&[u8]> {
        let mut names = Vec::new();
        for statement in &self.statements {
            match statement {
                Statement::Assign(Assignment { condition: Condition::IfNeeded, .. }) | Statement::Fill(_) => {}
                Statement::Assign(Assignment { value, .. })
                | Statement::Move(value)
                | Statement::Assert(value, _)
                | Statement::Data(_, value) => value.collect_symbols(&mut names),
            }
        }
        names
    }
}

/// Editors on Windows put this mark at the start of a text file.
pub fn without_byte_order_mark(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

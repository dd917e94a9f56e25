//! Reads the commands of a script, but for the inside of `SECTIONS`.

use object::elf;

use super::expression::{Expr, Question};
use super::scanner::Scanner;
use super::{Assignment, Condition, FileList, Header, Parser, Region, Script, Statement, Step, version};
use crate::name::printable;

impl Parser<'_> {
    pub(super) fn commands(&mut self) -> Result<(), String> {
        while !self.text.rest().is_empty() {
            if !self.text.eat(";") && !self.common(|parser, step| parser.script.steps.push(step))? {
                self.command()?;
            }
        }
        Ok(())
    }

    fn command(&mut self) -> Result<(), String> {
        let start = self.text.position;
        match &self.text.symbol().unwrap_or_default()[..] {
            name @ (b"INPUT" | b"GROUP") => self.files(name == b"GROUP")?,
            b"SEARCH_DIR" => self.requests.folders.push(self.text.bracketed(Scanner::word)?),
            b"EXTERN" => self.script.externs.extend(self.text.words()?),
            b"OUTPUT_FORMAT" | b"OUTPUT_ARCH" | b"TARGET" => match self.text.words()?.first().map(Vec::as_slice) {
                Some(b"elf64-x86-64" | b"i386:x86-64") => {}
                Some(b"binary") => self.script.is_binary = true,
                _ => return Err("the script is for a machine other than x86-64".into()),
            },
            b"SECTIONS" => self.block(Self::within_sections).map(|()| self.script.has_sections = true)?,
            b"MEMORY" => self.block(Self::region)?,
            b"PHDRS" => self.block(Self::header)?,
            b"VERSION" => self.block(|parser| version::add(&mut parser.text, &mut parser.script.versions))?,
            name @ (b"INSERT" | b"OUTPUT" | b"STARTUP" | b"REGION_ALIAS" | b"NOCROSSREFS") => {
                return Err(format!("the command {} is not supported", printable(name)));
            }
            _ => {
                self.text.position = start;
                return Err(self.text.expected("a linker script command"));
            }
        }
        Ok(())
    }

    /// `{ ITEM... }`
    pub(super) fn block(&mut self, mut item: impl FnMut(&mut Self) -> Result<(), String>) -> Result<(), String> {
        self.text.expect("{")?;
        while self.text.continues("}")? {
            item(self)?;
        }
        Ok(())
    }

    /// Reads one of the things that may stand anywhere, if one comes next.
    pub(super) fn common(&mut self, add: impl FnOnce(&mut Self, Step)) -> Result<bool, String> {
        if self.text.eat_keyword("INCLUDE") {
            let included = (self.include)(&self.text.word()?)?;
            self.text.include(&included)?;
        } else if self.text.eat_keyword("ENTRY") {
            self.script.entry = Some(self.text.bracketed(Scanner::word)?);
        } else if let Some(statement) = statement(&mut self.text)? {
            let step = self.script.add_statement(statement);
            add(self, step);
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn files(&mut self, is_group: bool) -> Result<(), String> {
        let mut names = Vec::new();
        self.text.expect("(")?;
        while self.text.continues(")")? {
            if self.text.eat_keyword("AS_NEEDED") {
                names.extend(self.text.words()?.into_iter().map(|name| (name, true)));
            } else {
                names.push((self.text.word()?, false));
            }
        }
        self.requests.lists.push(FileList { is_group, names });
        Ok(())
    }

    /// `NAME (ATTRIBUTES) : ORIGIN = ADDRESS, LENGTH = SIZE`
    fn region(&mut self) -> Result<(), String> {
        let (text, script) = (&mut self.text, &*self.script);
        let name = text.label()?;
        let attributes = if text.is_at("(") { text.words()?.concat().to_ascii_lowercase() } else { Vec::new() };
        text.expect(":")?;
        let mut field = |spellings: [&str; 3]| {
            text.eat(",");
            if !spellings.iter().any(|spelling| text.eat_keyword(spelling)) {
                return Err(text.expected(spellings[0]));
            }
            text.expect("=")?;
            Expr::parse(text)?.evaluate(0, &|question, name| script.constant(question, name))
        };
        let (origin, length) = (field(["ORIGIN", "org", "o"])?, field(["LENGTH", "len", "l"])?);
        self.script.regions.push(Region { name, attributes, origin, length });
        Ok(())
    }

    /// `NAME TYPE FILEHDR PHDRS FLAGS(FLAGS);`
    fn header(&mut self) -> Result<(), String> {
        const KINDS: [(&str, elf::ProgramType); 10] = [
            ("PT_NULL", elf::PT_NULL),
            ("PT_LOAD", elf::PT_LOAD),
            ("PT_DYNAMIC", elf::PT_DYNAMIC),
            ("PT_INTERP", elf::PT_INTERP),
            ("PT_NOTE", elf::PT_NOTE),
            ("PT_PHDR", elf::PT_PHDR),
            ("PT_TLS", elf::PT_TLS),
            ("PT_GNU_EH_FRAME", elf::PT_GNU_EH_FRAME),
            ("PT_GNU_STACK", elf::PT_GNU_STACK),
            ("PT_GNU_RELRO", elf::PT_GNU_RELRO),
        ];
        let text = &mut self.text;
        let name = text.label()?;
        let kind = match KINDS.iter().find(|(spelling, _)| text.eat_keyword(spelling)) {
            Some(&(_, kind)) => kind,
            None => elf::ProgramType(constant(text)?),
        };
        let mut header = Header { name, kind, flags: None, holds_headers: false };
        while !text.eat(";") {
            if text.eat_keyword("FILEHDR") || text.eat_keyword("PHDRS") {
                header.holds_headers = true;
            } else if text.eat_keyword("FLAGS") {
                header.flags = Some(elf::ProgramFlags(text.bracketed(constant)?));
            } else {
                return Err(text.expected("FILEHDR, PHDRS, FLAGS or `;'"));
            }
        }
        self.script.headers.push(header);
        Ok(())
    }
}

impl Script {
    /// What is known before the link: the earlier regions, and the symbols that were given plain numbers.
    fn constant(&self, question: Question, name: &[u8]) -> Result<u64, String> {
        let assigned = self.assignments().rfind(|it| question == Question::Symbol && it.name == name);
        match question {
            Question::Origin => Ok(self.region(name)?.1.origin),
            Question::Length => Ok(self.region(name)?.1.length),
            _ => assigned.and_then(|it| it.value.constant()).ok_or(format!("`{}' is not a constant", printable(name))),
        }
    }
}

pub(super) fn constant(text: &mut Scanner) -> Result<u32, String> {
    Expr::parse(text)?.constant().and_then(|value| value.try_into().ok()).ok_or("expected a 32-bit constant".into())
}

fn statement(text: &mut Scanner) -> Result<Option<Statement>, String> {
    if text.eat_keyword("ASSERT") {
        return text.bracketed(|text| {
            let condition = Expr::parse(text)?;
            text.expect(",")?;
            Ok(Some(Statement::Assert(condition, text.word()?)))
        });
    }
    for (keyword, condition, is_hidden) in [
        ("PROVIDE", Condition::IfNeeded, false),
        ("PROVIDE_HIDDEN", Condition::IfNeeded, true),
        ("HIDDEN", Condition::Always, true),
    ] {
        if text.eat_keyword(keyword) {
            let Some(Statement::Assign(inside)) = text.bracketed(assignment)? else {
                return Err(format!("{keyword} needs SYMBOL = EXPRESSION"));
            };
            return Ok(Some(Statement::Assign(Assignment { condition, is_hidden, ..inside })));
        }
    }
    let statement = assignment(text)?;
    if statement.is_some() && !text.eat(",") {
        text.expect(";")?;
    }
    Ok(statement)
}

/// Reads `NAME = VALUE` or `NAME += VALUE` and so on, if that comes next.
pub(super) fn assignment(text: &mut Scanner) -> Result<Option<Statement>, String> {
    let start = text.position;
    let name = text.symbol().ok();
    let operator = ["", "+", "-", "*", "/", "<<", ">>", "&", "|"].into_iter().find(|op| text.eat(&format!("{op}=")));
    let Some((name, operator)) = name.zip(operator) else {
        text.position = start;
        return Ok(None);
    };
    let (mut value, mut condition) = (Expr::parse(text)?, Condition::Always);
    if !operator.is_empty() {
        let old = if name == b"." { Expr::Dot } else { Expr::Ask(Question::Symbol, name.clone()) };
        value = Expr::binary(operator, old, value);
    } else if let Expr::Choice(parts) = &value
        && let [Expr::Ask(Question::IsDefined, asked), Expr::Ask(Question::Symbol, kept), otherwise] = &**parts
        && [asked, kept] == [&name; 2]
    {
        (value, condition) = (otherwise.clone(), Condition::IfUndefined);
    }
    Ok(Some(match &name[..] {
        b"." => Statement::Move(value),
        _ => Statement::Assign(Assignment { name, value, condition, is_hidden: false, is_in_section: false }),
    }))
}

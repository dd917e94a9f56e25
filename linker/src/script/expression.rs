//! A script's arithmetic, which is C's on 64-bit unsigned numbers.

use super::Text;
use super::scanner::Scanner;
use crate::name::printable;
use crate::options::{PAGE_SIZE, parse_number};

type Operator = fn(u64, u64) -> Option<u64>;

#[derive(Clone, Debug)]
pub enum Expr {
    Number(u64),
    /// The location counter, `.`: the address at which the next thing will go.
    Dot,
    Ask(Question, Text),
    Binary(&'static str, Operator, Box<[Expr; 2]>),
    /// `CONDITION ? THEN : ELSE`
    Choice(Box<[Expr; 3]>),
}

/// What an expression can ask about a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Question {
    Symbol,
    IsDefined,
    Address,
    LoadAddress,
    Size,
    Alignment,
    Origin,
    Length,
    HeadersSize,
    MaxPageSize,
}

/// From the loosest binding to the tightest.
const OPERATORS: [&[(&str, Operator)]; 10] = [
    &[("||", |a, b| Some((a != 0 || b != 0).into()))],
    &[("&&", |a, b| Some((a != 0 && b != 0).into()))],
    &[("|", |a, b| Some(a | b))],
    &[("^", |a, b| Some(a ^ b))],
    &[("&", |a, b| Some(a & b))],
    &[("==", |a, b| Some((a == b).into())), ("!=", |a, b| Some((a != b).into()))],
    &[
        ("<=", |a, b| Some((a <= b).into())),
        (">=", |a, b| Some((a >= b).into())),
        ("<", |a, b| Some((a < b).into())),
        (">", |a, b| Some((a > b).into())),
    ],
    &[("<<", |a, b| Some(a.wrapping_shl(b as u32))), (">>", |a, b| Some(a.wrapping_shr(b as u32)))],
    &[("+", |a, b| Some(a.wrapping_add(b))), ("-", |a, b| Some(a.wrapping_sub(b)))],
    &[
        ("*", |a, b| Some(a.wrapping_mul(b))),
        ("/", |a, b| (a as i64).checked_div(b as i64).map(|quotient| quotient as u64)),
        ("%", |a, b| (a as i64).checked_rem(b as i64).map(|remainder| remainder as u64)),
    ],
];

const FUNCTIONS: [(&str, Operator); 3] = [
    ("ALIGN", |a, b| a.checked_next_multiple_of(b.max(1))),
    ("MAX", |a, b| Some(a.max(b))),
    ("MIN", |a, b| Some(a.min(b))),
];

impl Expr {
    pub fn parse(text: &mut Scanner) -> Result<Self, String> {
        Parser { text, operands: 0 }.choice()
    }

    pub fn binary(name: &str, left: Self, right: Self) -> Self {
        let mut known = OPERATORS.iter().copied().flatten().chain(&FUNCTIONS);
        let &(name, operator) = known.find(|(known, _)| *known == name).expect("the parser names only real operators");
        Self::Binary(name, operator, Box::new([left, right]))
    }

    pub fn evaluate(&self, dot: u64, ask: &impl Fn(Question, &[u8]) -> Result<u64, String>) -> Result<u64, String> {
        match self {
            Self::Number(number) => Ok(*number),
            Self::Dot => Ok(dot),
            Self::Ask(question, name) => ask(*question, name),
            Self::Binary(name, operator, operands) => {
                let (a, b) = (operands[0].evaluate(dot, ask)?, operands[1].evaluate(dot, ask)?);
                operator(a, b).ok_or_else(|| format!("{a:#x} {name} {b:#x} has no value"))
            }
            Self::Choice(parts) => parts[if parts[0].evaluate(dot, ask)? != 0 { 1 } else { 2 }].evaluate(dot, ask),
        }
    }

    /// The value, if it depends on nothing.
    pub fn constant(&self) -> Option<u64> {
        let refuse = |_, _: &[u8]| Err(String::new());
        self.evaluate(0, &refuse).ok().filter(|_| !self.is_address(&|_| true))
    }

    /// Whether the value is an address, as opposed to a number such as the distance between two.
    pub fn is_address(&self, symbol_is: &impl Fn(&[u8]) -> bool) -> bool {
        match self {
            Self::Number(_) => false,
            Self::Dot | Self::Ask(Question::Address | Question::LoadAddress | Question::Origin, _) => true,
            Self::Ask(question, name) => *question == Question::Symbol && symbol_is(name),
            Self::Binary(name, _, operands) => match (*name, operands.each_ref().map(|e| e.is_address(symbol_is))) {
                ("-", [left, right]) => left && !right,
                ("+" | "&" | "|" | "ALIGN" | "MAX" | "MIN", [left, right]) => left || right,
                _ => false,
            },
            Self::Choice(parts) => parts[1..].iter().any(|part| part.is_address(symbol_is)),
        }
    }

    pub fn collect_symbols<'a>(&'a self, names: &mut Vec<&'a [u8]>) {
        match self {
            Self::Ask(Question::Symbol, name) => names.push(name),
            Self::Binary(_, _, operands) => operands.iter().for_each(|operand| operand.collect_symbols(names)),
            // Asking whether a symbol is defined must not take it from an archive.
            Self::Choice(parts) if matches!(parts[0], Self::Ask(Question::IsDefined, _)) => {}
            Self::Choice(parts) => parts.iter().for_each(|part| part.collect_symbols(names)),
            _ => {}
        }
    }
}

struct Parser<'a> {
    text: &'a mut Scanner,
    /// Limited, because parsing and evaluating recurse.
    operands: usize,
}

impl Parser<'_> {
    fn choice(&mut self) -> Result<Expr, String> {
        let condition = self.binary(0)?;
        if !self.text.eat("?") {
            return Ok(condition);
        }
        let then = self.choice()?;
        self.text.expect(":")?;
        Ok(Expr::Choice(Box::new([condition, then, self.choice()?])))
    }

    /// An expression whose operators all bind at least as tightly as those of `level`.
    fn binary(&mut self, level: usize) -> Result<Expr, String> {
        let mut left = self.operand()?;
        while let Some((found, name)) = self.next_operator().filter(|&(found, _)| found >= level) {
            self.text.eat(name);
            left = Expr::binary(name, left, self.binary(found + 1)?);
        }
        Ok(left)
    }

    fn next_operator(&mut self) -> Option<(usize, &'static str)> {
        let rest = Some(self.text.rest()).filter(|rest| !rest.starts_with(b"/DISCARD/"))?;
        let all = OPERATORS.iter().enumerate().flat_map(|(level, row)| row.iter().map(move |&(name, _)| (level, name)));
        all.filter(|(_, name)| rest.starts_with(name.as_bytes())).max_by_key(|(_, name)| name.len())
    }

    fn operand(&mut self) -> Result<Expr, String> {
        const MAX_OPERANDS: usize = 200;
        self.operands += 1;
        if self.operands > MAX_OPERANDS {
            return Err(format!("an expression has more than {MAX_OPERANDS} parts"));
        }
        for (prefix, operator, left) in [("-", "-", 0), ("+", "+", 0), ("!", "==", 0), ("~", "^", u64::MAX)] {
            if self.text.eat(prefix) {
                return Ok(Expr::binary(operator, Expr::Number(left), self.operand()?));
            }
        }
        if self.text.eat("(") {
            let inside = self.choice()?;
            return self.text.expect(")").map(|()| inside);
        }
        let is_quoted = self.text.is_at("\"");
        let word = self.text.symbol()?;
        Ok(match &word[..] {
            _ if is_quoted => Expr::Ask(Question::Symbol, word),
            b"." => Expr::Dot,
            [b'0'..=b'9', ..] => Expr::Number(number(&word).ok_or(format!("`{}' is not a number", printable(&word)))?),
            b"SIZEOF_HEADERS" => Expr::Ask(Question::HeadersSize, word),
            name if self.text.is_at("(") && name.iter().all(|byte| !byte.is_ascii_lowercase()) => self.call(name)?,
            _ => Expr::Ask(Question::Symbol, word),
        })
    }

    fn call(&mut self, function: &[u8]) -> Result<Expr, String> {
        let question = match function {
            b"DEFINED" => Question::IsDefined,
            b"ADDR" => Question::Address,
            b"LOADADDR" => Question::LoadAddress,
            b"SIZEOF" => Question::Size,
            b"ALIGNOF" => Question::Alignment,
            b"ORIGIN" => Question::Origin,
            b"LENGTH" => Question::Length,
            b"CONSTANT" => Question::MaxPageSize,
            _ => return self.arithmetic(&printable(function)),
        };
        match (question, self.text.bracketed(Scanner::word)?) {
            (Question::MaxPageSize, name) if name == b"COMMONPAGESIZE" => Ok(Expr::Number(PAGE_SIZE)),
            (Question::MaxPageSize, name) if name != b"MAXPAGESIZE" => Err("there is no such constant".into()),
            (_, name) => Ok(Expr::Ask(question, name)),
        }
    }

    fn arithmetic(&mut self, function: &str) -> Result<Expr, String> {
        self.text.expect("(")?;
        let first = self.choice()?;
        let second = if self.text.eat(",") { Some(self.choice()?) } else { None };
        self.text.expect(")")?;
        Ok(match (function, second) {
            ("ALIGN" | "BLOCK" | "NEXT", None) | ("DATA_SEGMENT_ALIGN", Some(_)) => {
                Expr::binary("ALIGN", Expr::Dot, first)
            }
            ("ALIGN" | "MAX" | "MIN", Some(second)) => Expr::binary(function, first, second),
            ("ABSOLUTE" | "DATA_SEGMENT_END", None) => first,
            ("SEGMENT_START", Some(second)) => second,
            ("DATA_SEGMENT_RELRO_END", Some(second)) => {
                self.text.has_relro_end = true;
                Expr::binary("ALIGN", second, Expr::Number(PAGE_SIZE))
            }
            _ => return Err(format!("{function} is not a function that takes these arguments")),
        })
    }
}

/// As in C, or with a suffix: `K` and `M` multiply, and `h` means hexadecimal.
fn number(word: &[u8]) -> Option<u64> {
    match word.split_last()? {
        (b'k' | b'K', digits) => parse_number(digits)?.checked_mul(1 << 10),
        (b'm' | b'M', digits) => parse_number(digits)?.checked_mul(1 << 20),
        (b'h' | b'H', digits) => parse_number(&[b"0x", digits].concat()),
        _ => parse_number(word),
    }
}

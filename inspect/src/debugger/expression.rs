//! Evaluates the part of C that people type into a debugger. Nothing here can change the guest.

use std::collections::VecDeque;

use mini64_cpu::{Register, Registers};

use crate::program::is_called;
use crate::stack::{Activation, Backtrace, registers};
use crate::value::{Encoding, Shape, Type, Unreadable, Value};
use crate::{Error, Scene};

/// From the loosest to the tightest.
const OPERATORS: [&[&str]; 11] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<", ">", "<=", ">="],
    &["<<", ">>"],
    &["@"],
    &["+", "-"],
    &["*", "/", "%"],
];
/// The parser is recursive, so this bounds its stack.
const MOST_TOKENS: usize = 200;

type Tokens<'a> = VecDeque<&'a str>;

pub struct Evaluator<'a> {
    scene: &'a Scene<'a>,
    activation: Activation<'a>,
    registers: &'a Registers,
}

fn usage(message: impl Into<String>) -> Error {
    Error::Usage(message.into())
}

impl From<Unreadable> for Error {
    fn from(why: Unreadable) -> Error {
        Error::Unknown(match why {
            Unreadable::OptimizedOut => "the value has been optimized out".into(),
            Unreadable::Unmapped(address) => format!("there is no memory at {address:#x}"),
        })
    }
}

impl<'a> Evaluator<'a> {
    /// Names are looked up in the backtrace's call number `frame`.
    pub fn new(scene: &'a Scene, backtrace: &'a Backtrace, frame: usize, registers: &'a Registers) -> Self {
        Evaluator { scene, activation: Activation::new(scene, backtrace, frame), registers }
    }

    pub fn evaluate(&self, text: &str) -> Result<Value, Error> {
        let mut tokens = split(text);
        if tokens.len() > MOST_TOKENS {
            return Err(usage("the expression is too long"));
        }
        let value = self.binary(&mut tokens, 0)?;
        match tokens.front() {
            None => Ok(value),
            Some(&"=") => Err(usage("the program cannot be changed from here; `mini64 gdb` can do that")),
            Some(&"(") => Err(usage("functions cannot be called from here; `mini64 gdb` can do that")),
            Some(token) => Err(usage(format!("did not expect `{token}` in `{text}`"))),
        }
    }

    pub fn truth(&self, text: &str) -> Result<bool, Error> {
        Ok(self.evaluate(text)?.float(self.scene.memory)? != 0.0)
    }

    /// An integer's value, a pointer's, or an array's address.
    pub fn integer(&self, value: &Value) -> Result<i128, Error> {
        match (value.of_type.shape(), value.address()) {
            (Shape::Array(..) | Shape::Opaque, Some(address)) => Ok(address.into()),
            (Shape::Array(..) | Shape::Record(_), _) => {
                Err(usage(format!("`{}` is not a number", value.of_type.name())))
            }
            (Shape::Number(Encoding::Float), _) => Ok(value.float(self.scene.memory)? as i128),
            _ => Ok(value.integer(self.scene.memory)?),
        }
    }

    fn binary(&self, tokens: &mut Tokens, level: usize) -> Result<Value, Error> {
        let Some(operators) = OPERATORS.get(level) else { return self.unary(tokens) };
        let mut left = self.binary(tokens, level + 1)?;
        while let Some(operator) = tokens.pop_front_if(|token| operators.contains(token)) {
            let right = self.binary(tokens, level + 1)?;
            left = self.apply(operator, left, right)?;
        }
        Ok(left)
    }

    fn apply(&self, operator: &str, left: Value, right: Value) -> Result<Value, Error> {
        let memory = self.scene.memory;
        let is_float = |value: &Value| matches!(value.of_type.shape(), Shape::Number(Encoding::Float));
        let truth = |holds: bool| Ok(Value::number(Type::LONG, holds.into()));
        // The right side may be a null pointer's member, which is an error only if it is read.
        match operator {
            "&&" => return truth(self.integer(&left)? != 0 && self.integer(&right)? != 0),
            "||" => return truth(self.integer(&left)? != 0 || self.integer(&right)? != 0),
            "@" => {
                return Ok(left.part(0, Type::ArrayOf(left.of_type.clone().into(), Some(self.integer(&right)? as u64))));
            }
            _ => {}
        }
        let (a, b) = (self.integer(&left)?, self.integer(&right)?);
        let floats =
            if is_float(&left) || is_float(&right) { Some((left.float(memory)?, right.float(memory)?)) } else { None };
        let order = floats.map_or(Some(a.cmp(&b)), |(x, y)| x.partial_cmp(&y));
        let number = |result: Option<i128>| {
            Ok(Value::number(Type::LONG, result.ok_or_else(|| usage("division by zero"))? as u64))
        };
        let float = |result: f64| Ok(Value::number(Type::DOUBLE, result.to_bits()));
        let stride = |target: &Type| i128::from(target.size().unwrap_or(1).max(1));
        match (operator, floats, pointee(&left), pointee(&right)) {
            ("==" | "<=" | ">=", ..) if order == Some(std::cmp::Ordering::Equal) => truth(true),
            ("==", ..) => truth(false),
            ("!=", ..) => truth(order.is_none_or(|order| order.is_ne())),
            ("<" | "<=", ..) => truth(order.is_some_and(|order| order.is_lt())),
            (">" | ">=", ..) => truth(order.is_some_and(|order| order.is_gt())),
            ("+", Some((x, y)), ..) => float(x + y),
            ("-", Some((x, y)), ..) => float(x - y),
            ("*", Some((x, y)), ..) => float(x * y),
            ("/", Some((x, y)), ..) => float(x / y),
            ("-", _, Some(target), Some(_)) => number(a.wrapping_sub(b).checked_div(stride(&target))),
            ("+" | "-", _, Some(target), None) => {
                let distance = b.wrapping_mul(if operator == "+" { stride(&target) } else { -stride(&target) });
                Ok(Value::number(target.pointer(), a.wrapping_add(distance) as u64))
            }
            ("+", ..) => number(Some(a.wrapping_add(b))),
            ("-", ..) => number(Some(a.wrapping_sub(b))),
            ("*", ..) => number(Some(a.wrapping_mul(b))),
            ("/", ..) => number(a.checked_div(b)),
            ("%", ..) => number(a.checked_rem(b)),
            ("&", ..) => number(Some(a & b)),
            ("|", ..) => number(Some(a | b)),
            ("^", ..) => number(Some(a ^ b)),
            ("<<", ..) => number(Some(a.wrapping_shl(b as u32))),
            _ => number(Some(a.wrapping_shr(b as u32))),
        }
    }

    fn unary(&self, tokens: &mut Tokens) -> Result<Value, Error> {
        if let Some(of_type) = cast(tokens) {
            let value = self.unary(tokens)?;
            let bits = match (of_type.shape(), of_type.size()) {
                (Shape::Number(Encoding::Float), Some(4)) => (value.float(self.scene.memory)? as f32).to_bits().into(),
                (Shape::Number(Encoding::Float), _) => value.float(self.scene.memory)?.to_bits(),
                _ => self.integer(&value)? as u64,
            };
            return Ok(Value::number(of_type, bits));
        }
        let Some(operator) = tokens.pop_front_if(|token| ["*", "&", "-", "!", "~", "sizeof"].contains(token)) else {
            return self.postfix(tokens);
        };
        let value = self.unary(tokens)?;
        match operator {
            "*" => self.dereference(&value),
            "&" => value
                .address()
                .map(|address| Value::number(value.of_type.clone().pointer(), address))
                .ok_or_else(|| usage("the value is not in memory")),
            "-" => self.apply("-", Value::number(Type::LONG, 0), value),
            "!" => self.apply("==", value, Value::number(Type::LONG, 0)),
            "~" => Ok(Value::number(Type::LONG, !self.integer(&value)? as u64)),
            _ => Ok(Value::number(Type::LONG, value.of_type.size().unwrap_or(0))),
        }
    }

    /// As in gdb, a plain number is taken for the address of a `long`.
    fn dereference(&self, pointer: &Value) -> Result<Value, Error> {
        let target = pointee(pointer).filter(|target| !matches!(target, Type::Void)).unwrap_or(Type::LONG);
        Ok(Value::at(target, self.integer(pointer)? as u64))
    }

    fn postfix(&self, tokens: &mut Tokens) -> Result<Value, Error> {
        let (mut value, memory) = (self.primary(tokens)?, self.scene.memory);
        while let Some(operator) = tokens.pop_front_if(|token| [".", "->", "["].contains(token)) {
            value = if operator == "[" {
                let index = self.binary(tokens, 0)?;
                expect(tokens, "]")?;
                let array = value.elements(memory).map_or(value, |(elements, _)| elements);
                match array.of_type.shape() {
                    Shape::Array(element, _) => {
                        array.part((self.integer(&index)? as u64).wrapping_mul(element.size().unwrap_or(0)), element)
                    }
                    _ => self.dereference(&self.apply("+", array, index)?)?,
                }
            } else {
                let name =
                    tokens.pop_front().ok_or_else(|| usage(format!("expected a member's name after `{operator}`")))?;
                let record = if pointee(&value).is_some() { self.dereference(&value)? } else { value };
                let member = record.field(name, memory).or_else(|| record.field(&format!("__{name}"), memory));
                self.referent(member.ok_or_else(|| {
                    Error::Unknown(format!("`{}` has no member called {name}", record.of_type.name()))
                })?)?
            };
        }
        Ok(value)
    }

    fn referent(&self, value: Value) -> Result<Value, Error> {
        if let Shape::Reference(target) = value.of_type.shape() {
            Ok(Value::at(target, self.integer(&value)? as u64))
        } else {
            Ok(value)
        }
    }

    fn primary(&self, tokens: &mut Tokens) -> Result<Value, Error> {
        let token = tokens.pop_front().ok_or_else(|| usage("expected a value"))?;
        let number = |number: Option<Value>| number.ok_or_else(|| usage(format!("`{token}` is not a number")));
        match token.as_bytes() {
            b"(" => self.binary(tokens, 0).and_then(|value| expect(tokens, ")").map(|()| value)),
            [b'\'', character, b'\''] => Ok(Value::number(Type::LONG, (*character).into())),
            [b'0', b'x', ..] => {
                number(u64::from_str_radix(&token[2..], 16).ok().map(|bits| Value::number(Type::LONG, bits)))
            }
            [b'0'..=b'9', ..] if token.contains('.') => {
                number(token.parse().ok().map(|float: f64| Value::number(Type::DOUBLE, float.to_bits())))
            }
            [b'0'..=b'9', ..] => number(token.parse().ok().map(|bits| Value::number(Type::LONG, bits))),
            [b'$', ..] => self.register(&token[1..]),
            _ if !token.starts_with(is_word) => Err(usage(format!("did not expect `{token}`"))),
            _ => self.referent(
                self.variable(token)
                    .ok_or_else(|| Error::Unknown(format!("there is no variable called {token} here")))?,
            ),
        }
    }

    fn register(&self, name: &str) -> Result<Value, Error> {
        let name = [("pc", "rip"), ("sp", "rsp"), ("fp", "rbp")]
            .iter()
            .find(|alias| alias.0 == name)
            .map_or(name, |alias| alias.1);
        let part = iced_x86::Register::values().find(|register| format!("{register:?}").eq_ignore_ascii_case(name));
        let (number, of_type) = match (name, part) {
            ("eflags" | "rflags", _) => return Ok(Value::number(Type::LONG, self.registers.rflags())),
            ("fs_base", _) => return Ok(Value::number(Type::Void.pointer(), self.registers[Register::FsBase])),
            ("rip", _) => (Some(registers::RETURN_ADDRESS), Type::Void.pointer()),
            ("rsp" | "rbp", Some(part)) => (registers::number(part), Type::Void.pointer()),
            (_, Some(part)) if part.is_gpr() && !name.ends_with('h') => {
                (registers::number(part), Type::Number("int", Encoding::Signed, part.size() as u64))
            }
            (_, Some(part)) if part.is_xmm() || part.is_ymm() => (
                Some(registers::FIRST_VECTOR + part.number() as u16),
                Type::ArrayOf(Type::DOUBLE.into(), Some(part.size() as u64 / 8)),
            ),
            _ => (None, Type::Void),
        };
        let bytes = self
            .activation
            .register(number.ok_or_else(|| Error::Unknown(format!("there is no register called {name}")))?);
        let bytes = bytes.ok_or_else(|| Error::Unknown(format!("{name} was not saved in this frame")))?;
        Ok(Value { of_type, storage: crate::value::Storage::of(&bytes) })
    }

    /// Looks in the function, in its object, among the described globals and among the symbols.
    fn variable(&self, name: &str) -> Option<Value> {
        let locals = self.activation.variables();
        let local =
            |name: &str| locals.iter().rfind(|variable| variable.name == name).map(|variable| variable.value.clone());
        let member = || self.dereference(&local("this")?).ok()?.field(name, self.scene.memory);
        let modules = || self.scene.program.modules().iter();
        let here = self.activation.call().site().scope.as_ref().map(|scope| scope.function.unit_name());
        let described = || {
            let found = modules().filter(|module| !module.file.is_library).flat_map(|module| {
                let entries = module
                    .file
                    .dwarf()
                    .into_iter()
                    .flat_map(|dwarf| dwarf.globals().map(|(_, entry)| entry).chain(dwarf.thread_locals()));
                let is_named = |entry: &_| {
                    crate::dwarf::Entry::name(entry).is_some_and(|short| {
                        name.ends_with(&short) && is_called(&entry.qualified_name().unwrap_or(short), name)
                    })
                };
                entries.filter(is_named).map(move |entry| (module, entry))
            });
            found
                .min_by_key(|(_, entry)| Some(entry.unit_name()) != here)
                .map(|(module, entry)| self.activation.value(module, &entry))
        };
        let symbol = || {
            let (module, symbol) =
                modules().find_map(|module| Some((module, module.file.symbols().named(name).next()?)))?;
            let address = module.loaded(symbol.range.start);
            Some(match symbol.range.end - symbol.range.start {
                _ if symbol.is_code => Value::number(Type::Void.pointer(), address),
                0 => Value::at(Type::LONG, address),
                size => Value::at(Type::untyped(size), address),
            })
        };
        local(name)
            .or_else(member)
            .or_else(described)
            .or_else(symbol)
            .or_else(|| (name == "NULL").then(|| Value::number(Type::LONG, 0)))
    }
}

fn pointee(value: &Value) -> Option<Type> {
    if let Shape::Pointer(target) | Shape::Array(target, _) = value.of_type.shape() { Some(target) } else { None }
}

fn expect(tokens: &mut Tokens, wanted: &str) -> Result<(), Error> {
    tokens.pop_front_if(|token| *token == wanted).map(drop).ok_or_else(|| usage(format!("expected `{wanted}`")))
}

/// Takes a cast to one of C's own types off the front of `tokens`, if there is one.
fn cast(tokens: &mut Tokens) -> Option<Type> {
    let end = tokens.iter().position(|&token| token == ")").filter(|_| tokens.front() == Some(&"("))?;
    let (stars, words): (Vec<&str>, Vec<&str>) = tokens.range(1..end).partition(|&&token| token == "*");
    let base = match words.join(" ").as_str() {
        "void" => Type::Void,
        "char" => Type::Number("char", Encoding::SignedCharacter, 1),
        "unsigned char" => Type::Number("unsigned char", Encoding::UnsignedCharacter, 1),
        "short" => Type::Number("short", Encoding::Signed, 2),
        "unsigned short" => Type::Number("unsigned short", Encoding::Unsigned, 2),
        "int" => Type::Number("int", Encoding::Signed, 4),
        "unsigned" | "unsigned int" => Type::Number("unsigned int", Encoding::Unsigned, 4),
        "long" | "long long" => Type::LONG,
        "unsigned long" | "unsigned long long" | "size_t" => Type::Number("unsigned long", Encoding::Unsigned, 8),
        "float" => Type::Number("float", Encoding::Float, 4),
        "double" => Type::DOUBLE,
        _ => return None,
    };
    tokens.drain(..=end);
    Some(stars.iter().fold(base, |target, _| target.pointer()))
}

fn is_word(character: char) -> bool {
    character.is_alphanumeric() || "_$:".contains(character)
}

fn split(text: &str) -> Tokens<'_> {
    let (mut tokens, mut rest) = (Tokens::new(), text.trim());
    while let Some(first) = rest.chars().next() {
        let is_number = first.is_ascii_digit() && tokens.back() != Some(&".");
        let length = match first {
            '\'' if rest.as_bytes().get(2) == Some(&b'\'') => 3,
            _ if is_word(first) => rest.find(|next| !(is_word(next) || is_number && next == '.')).unwrap_or(rest.len()),
            _ if ["->", "==", "!=", "<=", ">=", "&&", "||", "<<", ">>"].iter().any(|pair| rest.starts_with(pair)) => 2,
            _ => first.len_utf8(),
        };
        tokens.push_back(&rest[..length]);
        rest = rest[length..].trim_start();
    }
    tokens
}

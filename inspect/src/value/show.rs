//! Writes values much as gdb does.

use gimli::constants as dw;
use mini64_cpu::AddressSpace;

use super::{Encoding, Shape, Type, Unreadable, Value};
use crate::code::readable_bytes;
use crate::ranges::span;

/// How many equal elements are written as one.
const REPEATS: u64 = 8;
/// Bounds the work for a huge array.
const MOST_ELEMENTS: u64 = 1 << 16;

impl Value {
    /// The value in about `room` characters. With `hexadecimal`, integers are written in that base.
    pub fn show(&self, memory: &AddressSpace, room: usize, hexadecimal: bool) -> String {
        self.try_show(memory, room, hexadecimal).unwrap_or_else(|unreadable| unreadable.to_string())
    }

    fn try_show(&self, memory: &AddressSpace, room: usize, hexadecimal: bool) -> Result<String, Unreadable> {
        let size = self.of_type.size();
        if size != Some(0)
            && self.read(memory, &mut [0]).is_err_and(|why| matches!(why, Unreadable::Unmapped(_)) || self.is_missing())
        {
            self.read(memory, &mut [0])?;
        }
        Ok(match self.of_type.shape() {
            Shape::Number(_) if size == Some(0) => "()".into(),
            Shape::Number(Encoding::Float) if size == Some(4) => float(self.float(memory)? as f32),
            Shape::Number(Encoding::Float) => float(self.float(memory)?),
            Shape::Number(_) | Shape::Enumeration(_) if hexadecimal => {
                format!(
                    "{:#x}",
                    self.integer(memory)? as u128 & u128::MAX >> (128 - 8 * size.unwrap_or(8).clamp(1, 16))
                )
            }
            Shape::Number(encoding) => integer(self.integer(memory)?, encoding, size),
            Shape::Enumeration(entry) => {
                let number = self.integer(memory)?;
                let mut names = entry.children_tagged(dw::DW_TAG_enumerator);
                let found = names.find(|name| name.number(dw::DW_AT_const_value) == Some(number as u64));
                found.and_then(|found| found.name()).unwrap_or_else(|| number.to_string())
            }
            Shape::Pointer(target) => {
                let address = self.integer(memory)? as u64;
                let text =
                    is_character(&target).then(|| quoted_string(memory, address, room.saturating_sub(14))).flatten();
                format!("{address:#x}{}", text.map(|text| format!(" {text}")).unwrap_or_default())
            }
            Shape::Reference(target) => {
                let address = self.integer(memory)? as u64;
                let inner = room.checked_sub(16).map(|room| Value::at(target, address).show(memory, room, hexadecimal));
                format!("@{address:#x}: {}", inner.as_deref().unwrap_or("..."))
            }
            Shape::Array(element, count) if is_character(&element) && !hexadecimal => {
                self.show_text(memory, count, room)?
            }
            Shape::Array(element, count) => self.show_array(memory, element, count, room, hexadecimal),
            Shape::Record(_) => match self.elements(memory) {
                Some((text, true)) => text.show_text(memory, text.of_type.size(), room)?,
                Some((elements, false)) => elements.show(memory, room, hexadecimal),
                None => self.show_record(memory, room, hexadecimal),
            },
            Shape::Opaque => "?".into(),
        })
    }

    /// Whether all of it has been optimised away.
    pub fn is_missing(&self) -> bool {
        matches!(&self.storage, super::Storage::Bytes(bytes) if bytes.iter().all(Option::is_none))
    }

    fn show_text(&self, memory: &AddressSpace, count: Option<u64>, room: usize) -> Result<String, Unreadable> {
        let mut bytes = vec![0; count.unwrap_or(0).min(MOST_ELEMENTS) as usize];
        if !bytes.is_empty() {
            self.read(memory, &mut bytes)?;
        }
        Ok(quote(&bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)], room))
    }

    fn show_array(
        &self,
        memory: &AddressSpace,
        element: Type,
        count: Option<u64>,
        room: usize,
        hexadecimal: bool,
    ) -> String {
        let (count, size) = (count.unwrap_or(0), element.size().unwrap_or(0));
        let nth = |index: u64| self.part(index.wrapping_mul(size), element.clone());
        let bytes = |index| {
            let mut bytes = vec![0; size.min(MOST_ELEMENTS) as usize];
            nth(index).read(memory, &mut bytes).ok().map(|()| bytes)
        };
        let mut index = 0;
        list(room, |room| {
            let first = (index < count).then(|| bytes(index))?;
            let run = (index..count)
                .take((MOST_ELEMENTS * 64 / size.max(64)) as usize)
                .take_while(|&next| bytes(next) == first)
                .count() as u64;
            let text = nth(index).show(memory, room, hexadecimal);
            index += if run >= REPEATS { run } else { 1 };
            Some(if run >= REPEATS { format!("{text} <repeats {run} times>") } else { text })
        })
    }

    fn show_record(&self, memory: &AddressSpace, room: usize, hexadecimal: bool) -> String {
        let members = self.members(memory);
        let is_enum = matches!(self.of_type.shape(), Shape::Record(record) if record.children_tagged(dw::DW_TAG_variant_part).next().is_some());
        if let ([(variant, fields)], true) = (&members[..], is_enum) {
            let fields =
                room.checked_sub(variant.len()).map_or("{...}".into(), |room| fields.show(memory, room, hexadecimal));
            return format!("{variant}{}", if fields == "{}" { "" } else { &fields });
        }
        // Rust numbers the fields of a tuple.
        let is_tuple = members.first().is_some_and(|(name, _)| name == "__0");
        let mut members = members.into_iter();
        let text = list(room, |room| {
            let (name, value) = members.next()?;
            let name = if is_tuple || name.is_empty() { String::new() } else { format!("{name} = ") };
            Some(format!("{name}{}", value.show(memory, room.saturating_sub(name.len()), hexadecimal)))
        });
        if is_tuple { format!("({})", &text[1..text.len() - 1]) } else { text }
    }
}

/// Puts items between braces until the room is used up. Each is told how much is left.
fn list(room: usize, mut next: impl FnMut(usize) -> Option<String>) -> String {
    let (mut items, Some(mut left)) = (Vec::new(), room.checked_sub(2)) else { return "{...}".into() };
    while let Some(item) = next(left) {
        if left == 0 {
            items.push("...".into());
            break;
        }
        left = left.saturating_sub(item.chars().count() + 2);
        items.push(item);
    }
    format!("{{{}}}", items.join(", "))
}

fn is_character(of_type: &Type) -> bool {
    matches!(of_type.shape(), Shape::Number(Encoding::SignedCharacter | Encoding::UnsignedCharacter))
        && of_type.size() == Some(1)
}

fn float<F: std::fmt::Debug>(number: F) -> String {
    format!("{number:?}").trim_end_matches(".0").into()
}

fn integer(number: i128, encoding: Encoding, size: Option<u64>) -> String {
    match (encoding, char::from_u32(number as u32)) {
        (Encoding::Boolean, _) if matches!(number, 0 | 1) => (number == 1).to_string(),
        (Encoding::SignedCharacter | Encoding::UnsignedCharacter, _) if size == Some(1) => {
            format!("{number} '{}'", (number as u8).escape_ascii())
        }
        (Encoding::UnsignedCharacter, Some(character)) => format!("{number} {character:?}"),
        (Encoding::Unsigned, _) => (number as u128).to_string(),
        _ => number.to_string(),
    }
}

/// The C string at `address`, in about `room` characters.
pub fn quoted_string(memory: &AddressSpace, address: u64, room: usize) -> Option<String> {
    let bytes = readable_bytes(memory, span(address, 4 * room.max(16) as u64));
    (!bytes.is_empty()).then(|| quote(bytes.split(|&byte| byte == 0).next().unwrap_or_default(), room))
}

fn quote(bytes: &[u8], room: usize) -> String {
    let mut text = String::new();
    let escape = |character: char| if character == '\'' { "'".into() } else { character.escape_debug().to_string() };
    for chunk in bytes.utf8_chunks() {
        for piece in
            chunk.valid().chars().map(escape).chain(chunk.invalid().iter().map(|byte| byte.escape_ascii().to_string()))
        {
            if text.len() >= room.max(16) {
                return format!("\"{text}\"...");
            }
            text += &piece;
        }
    }
    format!("\"{text}\"")
}

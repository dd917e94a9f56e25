//! The values of the guest's variables, and their parts.

mod containers;
mod show;
mod types;

use std::rc::Rc;

use gimli::constants as dw;
use mini64_cpu::AddressSpace;

pub use show::quoted_string;
pub use types::{Encoding, Shape, Type};

use crate::dwarf::Entry;

#[derive(Clone)]
pub struct Value {
    pub of_type: Type,
    pub storage: Storage,
}

#[derive(Clone)]
pub enum Storage {
    Memory(u64),
    /// A register by its number in DWARF, and its contents.
    Register(u16, Rc<[Option<u8>]>),
    /// Put together from pieces, or computed. Any byte may have been optimised away.
    Bytes(Rc<[Option<u8>]>),
}

impl Storage {
    pub fn missing() -> Storage {
        Storage::Bytes(Rc::new([]))
    }

    pub fn of(bytes: &[u8]) -> Storage {
        Storage::Bytes(bytes.iter().copied().map(Some).collect())
    }
}

/// Why a value is not known.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("<optimized out>")]
    OptimizedOut,
    #[error("<cannot read {0:#x}>")]
    Unmapped(u64),
}

impl Value {
    pub fn number(of_type: Type, bits: u64) -> Value {
        Value { of_type, storage: Storage::of(&bits.to_le_bytes()) }
    }

    pub fn at(of_type: Type, address: u64) -> Value {
        Value { of_type, storage: Storage::Memory(address) }
    }

    pub fn address(&self) -> Option<u64> {
        if let Storage::Memory(address) = self.storage { Some(address) } else { None }
    }

    pub fn part(&self, offset: u64, of_type: Type) -> Value {
        let storage = match &self.storage {
            Storage::Memory(address) => Storage::Memory(address.wrapping_add(offset)),
            Storage::Register(_, bytes) | Storage::Bytes(bytes) => {
                Storage::Bytes(bytes.get(offset as usize..).unwrap_or_default().into())
            }
        };
        Value { of_type, storage }
    }

    pub fn read(&self, memory: &AddressSpace, buffer: &mut [u8]) -> Result<(), Unreadable> {
        match &self.storage {
            Storage::Memory(address) => memory.peek(*address, buffer).map_err(|_| Unreadable::Unmapped(*address)),
            Storage::Register(_, bytes) | Storage::Bytes(bytes) => {
                buffer.iter_mut().enumerate().try_for_each(|(index, byte)| {
                    *byte = bytes.get(index).copied().flatten().ok_or(Unreadable::OptimizedOut)?;
                    Ok(())
                })
            }
        }
    }

    /// The value as an integer, with its sign if it has one. Of a floating-point number, its bits.
    pub fn integer(&self, memory: &AddressSpace) -> Result<i128, Unreadable> {
        let (size, mut bytes) = (self.of_type.size().unwrap_or(8).clamp(1, 16) as usize, [0; 16]);
        self.read(memory, &mut bytes[..size])?;
        Ok(self.extend(i128::from_le_bytes(bytes), 8 * size as u32))
    }

    fn extend(&self, bits: i128, width: u32) -> i128 {
        let is_signed = |shape| matches!(shape, Shape::Number(Encoding::Signed | Encoding::SignedCharacter));
        let top = bits << (128 - width);
        let shape = match self.of_type.shape() {
            Shape::Enumeration(entry) => Type::of(&entry).shape(),
            shape => shape,
        };
        if is_signed(shape) { top >> (128 - width) } else { (top as u128 >> (128 - width)) as i128 }
    }

    pub fn float(&self, memory: &AddressSpace) -> Result<f64, Unreadable> {
        let bits = self.integer(memory)?;
        Ok(match (self.of_type.shape(), self.of_type.size()) {
            (Shape::Number(Encoding::Float), Some(4)) => f32::from_bits(bits as u32).into(),
            (Shape::Number(Encoding::Float), Some(8)) => f64::from_bits(bits as u64),
            (Shape::Number(Encoding::Float), _) => extended_to_double(bits as u128),
            _ => bits as f64,
        })
    }

    /// A record's members with their names. A base class is named after its type. Of a Rust enum, the one variant.
    pub fn members(&self, memory: &AddressSpace) -> Vec<(String, Value)> {
        let Shape::Record(record) = self.of_type.shape() else { return Vec::new() };
        let members = record.children().into_iter().filter_map(|child| match child.tag() {
            // A declaration is a static member.
            dw::DW_TAG_member if !child.has_own(dw::DW_AT_declaration) => {
                Some((child.name().unwrap_or_default(), self.member(&child, memory)))
            }
            dw::DW_TAG_inheritance => Some((format!("<{}>", Type::of(&child).name()), self.member(&child, memory))),
            dw::DW_TAG_variant_part => self.variant(&child, memory),
            _ => None,
        });
        members.collect()
    }

    fn variant(&self, variants: &Entry, memory: &AddressSpace) -> Option<(String, Value)> {
        let tag = variants.reference(dw::DW_AT_discr).map(|tag| self.member(&tag, memory));
        let width = tag.as_ref().and_then(|tag| tag.of_type.size()).unwrap_or(8).clamp(1, 8);
        let mask = u64::MAX >> (64 - 8 * width);
        let tag = tag.map(|tag| tag.integer(memory).map(|tag| tag as u64 & mask)).transpose().ok()?;
        let with_tag = |tag| {
            variants
                .children_tagged(dw::DW_TAG_variant)
                .find(|variant| variant.number(dw::DW_AT_discr_value).map(|value| value & mask) == tag)
        };
        let member = with_tag(tag).or_else(|| with_tag(None))?.children_tagged(dw::DW_TAG_member).next()?;
        Some((member.name()?, self.member(&member, memory)))
    }

    fn member(&self, member: &Entry, memory: &AddressSpace) -> Value {
        let (of_type, offset) = (Type::of(member), member.number(dw::DW_AT_data_member_location));
        let Some(width) = member.number(dw::DW_AT_bit_size).filter(|width| (1..=64).contains(width)) else {
            return match offset {
                // Only the object knows where a virtual base is.
                None if member.has_own(dw::DW_AT_data_member_location) => {
                    Value { of_type, storage: Storage::missing() }
                }
                _ => self.part(offset.unwrap_or(0), of_type),
            };
        };
        // Before version 4, DWARF counted from the most significant bit of the containing word.
        let first_bit = member.number(dw::DW_AT_data_bit_offset).unwrap_or_else(|| {
            let end = offset.unwrap_or(0).wrapping_add(of_type.size().unwrap_or(0)).wrapping_mul(8);
            end.wrapping_sub(member.number(dw::DW_AT_bit_offset).unwrap_or(0)).wrapping_sub(width)
        });
        let (field, mut bytes) = (self.part(first_bit / 8, of_type), [0; 16]);
        let read = field.read(memory, &mut bytes[..(first_bit % 8 + width).div_ceil(8) as usize]);
        let bits = field.extend(i128::from_le_bytes(bytes) >> (first_bit % 8), width as u32);
        Value { storage: read.map_or(Storage::missing(), |()| Storage::of(&bits.to_le_bytes())), ..field }
    }

    /// The member called `name`, which may be inside a base class or an anonymous union.
    pub fn field(&self, name: &str, memory: &AddressSpace) -> Option<Value> {
        self.find_member(memory, 8, &|member, _| member == name, &|member| member.is_empty() || member.starts_with('<'))
    }

    fn find_member(
        &self,
        memory: &AddressSpace,
        depth: u32,
        is_wanted: &dyn Fn(&str, &Value) -> bool,
        may_enter: &dyn Fn(&str) -> bool,
    ) -> Option<Value> {
        let (members, depth) = (self.members(memory), depth.checked_sub(1)?);
        let own = members.iter().find(|(name, value)| is_wanted(name, value)).map(|(_, value)| value.clone());
        let mut inner = members.iter().filter(|(name, _)| may_enter(name));
        own.or_else(|| inner.find_map(|(_, value)| value.find_member(memory, depth, is_wanted, may_enter)))
    }
}

/// The x87's 80 bits, to the precision of a double.
fn extended_to_double(bits: u128) -> f64 {
    let (significand, exponent, sign) =
        (bits as u64, (bits >> 64) as i32 & 0x7fff, if bits >> 79 & 1 == 1 { -1.0 } else { 1.0 });
    match exponent {
        0x7fff if significand << 1 != 0 => f64::NAN,
        _ => sign * (significand as f64 / 2f64.powi(63)) * 2f64.powi(exponent - 16383),
    }
}

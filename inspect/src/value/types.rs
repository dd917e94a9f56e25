//! Types: what they are called, and how their bytes are laid out.

use std::rc::Rc;

use gimli::constants as dw;

use crate::dwarf::Entry;

/// Damaged files can make a type contain itself.
const DEEPEST: u32 = 32;

#[derive(Clone)]
pub enum Type {
    Void,
    Described(Entry),
    /// The rest are for values that the debugger makes up, such as `&x`.
    Number(&'static str, Encoding, u64),
    PointerTo(Rc<Type>),
    ArrayOf(Rc<Type>, Option<u64>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Signed,
    Unsigned,
    SignedCharacter,
    UnsignedCharacter,
    Boolean,
    Float,
}

/// A type without its aliases and qualifiers.
pub enum Shape {
    Number(Encoding),
    Enumeration(Entry),
    Pointer(Type),
    Reference(Type),
    Array(Type, Option<u64>),
    Record(Entry),
    Opaque,
}

impl Type {
    pub const LONG: Type = Type::Number("long", Encoding::Signed, 8);
    pub const DOUBLE: Type = Type::Number("double", Encoding::Float, 8);

    /// The type of a variable or member, or the one that a type is made from.
    pub fn of(entry: &Entry) -> Type {
        entry.reference(dw::DW_AT_type).map_or(Type::Void, Type::Described)
    }

    /// What to show of a variable when only its size is known.
    pub fn untyped(size: u64) -> Type {
        match size {
            1 | 2 | 4 | 8 => Type::Number("?", Encoding::Unsigned, size),
            _ => Type::ArrayOf(Type::untyped(1).into(), Some(size)),
        }
    }

    pub fn pointer(self) -> Type {
        Type::PointerTo(Rc::new(self))
    }

    fn unaliased(&self) -> Type {
        let is_alias = |entry: &Entry| entry.tag() == dw::DW_TAG_typedef || qualifier(entry).is_some();
        let mut chain = std::iter::successors(Some(self.clone()), |current| match current {
            Type::Described(entry) if is_alias(entry) => Some(Type::of(entry)),
            _ => None,
        });
        chain.by_ref().take(DEEPEST as usize).last().unwrap_or(Type::Void)
    }

    pub fn shape(&self) -> Shape {
        let entry = match self.unaliased() {
            Type::Void => return Shape::Opaque,
            Type::Number(_, encoding, _) => return Shape::Number(encoding),
            Type::PointerTo(target) => return Shape::Pointer((*target).clone()),
            Type::ArrayOf(element, count) => return Shape::Array((*element).clone(), count),
            Type::Described(entry) => entry,
        };
        match entry.tag() {
            dw::DW_TAG_base_type => encoding(&entry).map_or(Shape::Opaque, Shape::Number),
            dw::DW_TAG_enumeration_type => Shape::Enumeration(entry),
            dw::DW_TAG_pointer_type => Shape::Pointer(Type::of(&entry)),
            dw::DW_TAG_reference_type | dw::DW_TAG_rvalue_reference_type => Shape::Reference(Type::of(&entry)),
            dw::DW_TAG_structure_type | dw::DW_TAG_class_type | dw::DW_TAG_union_type => Shape::Record(entry),
            dw::DW_TAG_array_type => array(&entry, &|bound, name| bound.number(name)).shape(),
            _ => Shape::Opaque,
        }
    }

    /// An array whose length is only known at run time, with the length that `evaluate` finds.
    pub fn with_bounds(self, evaluate: &dyn Fn(&Entry, gimli::DwAt) -> Option<u64>) -> Type {
        match (self.shape(), self.unaliased()) {
            (Shape::Array(..), Type::Described(entry)) if self.size().is_none() => array(&entry, evaluate),
            _ => self,
        }
    }

    pub fn size(&self) -> Option<u64> {
        let (mut current, mut elements) = (self.unaliased(), 1u64);
        for _ in 0..DEEPEST {
            let size = match (current.shape(), &current) {
                (Shape::Array(element, count), _) => {
                    (current, elements) = (element.unaliased(), elements.checked_mul(count?)?);
                    continue;
                }
                (Shape::Pointer(_) | Shape::Reference(_), _) => 8,
                (_, Type::Number(_, _, size)) => *size,
                (_, Type::Described(entry)) => entry.number(dw::DW_AT_byte_size)?,
                _ => return None,
            };
            return size.checked_mul(elements);
        }
        None
    }

    /// As a cast in C would write it.
    pub fn name(&self) -> String {
        self.declare(String::new(), 0)
    }

    /// C writes a type inside out: `inner` is what has been gathered around the missing variable's name.
    fn declare(&self, inner: String, depth: u32) -> String {
        let around =
            |name: &str| format!("{name}{}{inner}", if inner.is_empty() || inner.starts_with('[') { "" } else { " " });
        let bracketed = || if inner.starts_with(['*', '&']) { format!("({inner})") } else { inner.clone() };
        let entry = match self {
            _ if depth > DEEPEST => return around("..."),
            Type::Void => return around("void"),
            Type::Number(name, ..) => return around(name),
            Type::PointerTo(target) => return target.declare(format!("*{inner}"), depth + 1),
            Type::ArrayOf(element, count) => {
                let count = count.map(|count| count.to_string()).unwrap_or_default();
                return element.declare(format!("{}[{count}]", bracketed()), depth + 1);
            }
            Type::Described(entry) => entry,
        };
        let base = Type::of(entry);
        match (entry.name(), entry.tag(), qualifier(entry)) {
            (Some(name), ..) => around(&short_name(&name)),
            (_, dw::DW_TAG_pointer_type, _) => base.pointer().declare(inner, depth + 1),
            (_, dw::DW_TAG_reference_type, _) => base.declare(format!("&{inner}"), depth + 1),
            (_, dw::DW_TAG_rvalue_reference_type, _) => base.declare(format!("&&{inner}"), depth + 1),
            (_, dw::DW_TAG_array_type, _) => array(entry, &|bound, name| bound.number(name)).declare(inner, depth + 1),
            (_, dw::DW_TAG_subroutine_type, _) => base.declare(format!("{}()", bracketed()), depth + 1),
            // It matters whether the target is constant, but hardly whether the pointer is.
            (.., Some(_)) if matches!(base.shape(), Shape::Pointer(_) | Shape::Reference(_) | Shape::Array(..)) => {
                base.declare(inner, depth + 1)
            }
            (.., Some(qualifier)) => format!("{qualifier} {}", base.declare(inner, depth + 1)),
            _ => around("{...}"),
        }
    }
}

/// Library templates spell out every default argument.
fn short_name(name: &str) -> String {
    match name.split_once('<') {
        Some(("basic_string", rest)) if rest.starts_with("char,") => "string".into(),
        Some((template, rest)) if name.len() > 24 => match rest.split_once([',', '<']) {
            Some((first, _)) if rest[first.len()..].starts_with(',') && rest.contains("alloc") => {
                format!("{template}<{first}>")
            }
            _ => format!("{template}<...>"),
        },
        _ => name.into(),
    }
}

fn qualifier(entry: &Entry) -> Option<&'static str> {
    match entry.tag() {
        dw::DW_TAG_const_type => Some("const"),
        dw::DW_TAG_volatile_type => Some("volatile"),
        dw::DW_TAG_restrict_type => Some("restrict"),
        dw::DW_TAG_atomic_type => Some("_Atomic"),
        _ => None,
    }
}

fn encoding(entry: &Entry) -> Option<Encoding> {
    Some(match gimli::DwAte(entry.number(dw::DW_AT_encoding)? as u8) {
        dw::DW_ATE_signed => Encoding::Signed,
        dw::DW_ATE_unsigned | dw::DW_ATE_address => Encoding::Unsigned,
        dw::DW_ATE_signed_char => Encoding::SignedCharacter,
        dw::DW_ATE_unsigned_char | dw::DW_ATE_UTF => Encoding::UnsignedCharacter,
        dw::DW_ATE_boolean => Encoding::Boolean,
        dw::DW_ATE_float => Encoding::Float,
        _ => return None,
    })
}

/// One entry describes all of an array's dimensions.
fn array(entry: &Entry, evaluate: &dyn Fn(&Entry, gimli::DwAt) -> Option<u64>) -> Type {
    let mut counts = Vec::from_iter(entry.children_tagged(dw::DW_TAG_subrange_type).map(|dimension| {
        evaluate(&dimension, dw::DW_AT_count)
            .or_else(|| Some(evaluate(&dimension, dw::DW_AT_upper_bound)?.wrapping_add(1)))
    }));
    counts.resize(counts.len().max(1), None);
    counts.into_iter().rfold(Type::of(entry), |element, count| Type::ArrayOf(Rc::new(element), count))
}

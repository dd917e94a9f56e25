//! Sees through the strings and vectors of C++ and Rust, whose members say little.

use mini64_cpu::AddressSpace;

use super::{Encoding, Shape, Type, Value};

impl Value {
    /// The elements of a known container as an array, and whether they are text.
    pub fn elements(&self, memory: &AddressSpace) -> Option<(Value, bool)> {
        let Shape::Record(record) = self.of_type.shape() else { return None };
        let name = record.name()?;
        let find = |is_wanted: &dyn Fn(&str, &Value) -> bool| self.find_member(memory, 8, is_wanted, &|_| true);
        let named = |wanted: &str| find(&|name, _| name == wanted);
        let number = |value: Value| value.integer(memory).ok().map(|number| number as u64);
        let target =
            |pointer: &Value| if let Shape::Pointer(target) = pointer.of_type.shape() { Some(target) } else { None };
        let first_pointer = || find(&|_, value| target(value).is_some());
        let (start, element, count) = if name == "&str" || name.starts_with("&[") || name.starts_with("&mut [") {
            (first_pointer()?, target(&first_pointer()?)?, number(named("length")?)?)
        } else if name == "String" {
            (first_pointer()?, Type::Number("u8", Encoding::Unsigned, 1), number(named("len")?)?)
        } else if name.starts_with("Vec<") {
            let parameter = record.children_tagged(gimli::DW_TAG_template_type_parameter).next()?;
            (first_pointer()?, Type::of(&parameter), number(named("len")?)?)
        } else if name.starts_with("basic_string<char,") {
            (named("_M_p")?, target(&named("_M_p")?)?, number(named("_M_string_length")?)?)
        } else if name.starts_with("vector<") {
            let (start, end) = (named("_M_start")?, named("_M_finish")?);
            let element = target(&start)?;
            let count = number(end)?.checked_sub(number(start.clone())?)?.checked_div(element.size()?)?;
            (start, element, count)
        } else {
            return None;
        };
        let is_text = ["&str", "String"].contains(&&*name) || name.starts_with("basic_string");
        Some((Value::at(Type::ArrayOf(element.into(), Some(count)), number(start)?), is_text))
    }
}

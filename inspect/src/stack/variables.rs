//! Finds a call's variables. DWARF gives a little program for each, which says where it is at each instruction.

use gimli::{
    AttributeValue, EvaluationResult, Expression, Location, Operation, Piece, Reader as _, ValueType, constants as dw,
};

use iced_x86::OpAccess;

use super::backtrace::{Backtrace, Call};
use super::registers::{self, FIRST_VECTOR};
use crate::dwarf::{Entry, Reader};
use crate::program::Module;
use crate::value::{Shape, Storage, Type, Value};
use crate::{Scene, code};

/// A value may be defined by what the caller passed, and that by what its caller did.
const MOST_CALLERS: usize = 16;
const LARGEST_PIECE: u64 = 1 << 16;

pub struct Variable {
    pub name: String,
    pub is_argument: bool,
    /// Whether the function takes exactly its declared arguments, as the calling convention says.
    pub follows_convention: bool,
    pub value: Value,
}

/// One call's view of registers and memory.
#[derive(Clone, Copy)]
pub struct Activation<'a> {
    pub scene: &'a Scene<'a>,
    backtrace: &'a Backtrace,
    index: usize,
    depth: usize,
}

impl<'a> Activation<'a> {
    pub fn new(scene: &'a Scene, backtrace: &'a Backtrace, index: usize) -> Self {
        Activation { scene, backtrace, index, depth: 0 }
    }

    pub fn call(&self) -> &'a Call {
        &self.backtrace.calls[self.index]
    }

    fn module(&self) -> Option<&'a Module> {
        self.scene.program.module_at(self.call().frame.address())
    }

    /// The arguments, and then the local variables from the outermost block in.
    pub fn variables(&self) -> Vec<Variable> {
        let (Some(scope), Some(module)) = (&self.call().site().scope, self.module()) else { return Vec::new() };
        // A structure is returned through a hidden argument, and optimisers change the arguments of private copies.
        let follows_convention = !matches!(Type::of(&scope.function).shape(), Shape::Record(_))
            && !scope.function.has_own(dw::DW_AT_abstract_origin);
        let variables = scope.variables().into_iter().filter_map(|entry| {
            let is_argument = entry.tag() == dw::DW_TAG_formal_parameter;
            Some(Variable {
                name: entry.name().filter(|name| !name.starts_with("__vla_expr"))?,
                is_argument,
                follows_convention,
                value: self.value(module, &entry),
            })
        });
        let mut all: Vec<Variable> = Vec::new();
        for variable in variables {
            // gcc can describe a variable of an inlined function twice, and say where it is only once.
            all.retain(|other| other.name != variable.name || !other.value.is_missing());
            all.push(variable);
        }
        all
    }

    /// The value of a variable that `module` describes.
    pub fn value(&self, module: &Module, variable: &Entry) -> Value {
        let of_type = Type::of(variable).with_bounds(&|dimension, name| match dimension.reference(name) {
            Some(length) => {
                self.deeper()?.value(module, &length).integer(self.scene.memory).ok().map(|length| length as u64)
            }
            None => dimension.number(name).or_else(|| self.number(module, dimension, name)),
        });
        let storage = match variable.attribute(dw::DW_AT_const_value).map(|(_, value)| value) {
            Some(AttributeValue::Block(bytes)) => Some(Storage::of(&bytes)),
            Some(_) => variable
                .number(dw::DW_AT_const_value)
                .map(|number| Storage::of(&i128::from(number as i64).to_le_bytes())),
            None => self.pieces(module, variable, dw::DW_AT_location).and_then(|pieces| self.assemble(&pieces)),
        };
        Value { of_type, storage: storage.unwrap_or_else(Storage::missing) }
    }

    fn deeper(&self) -> Option<Self> {
        (self.depth < MOST_CALLERS).then_some(Activation { depth: self.depth + 1, ..*self })
    }

    pub fn register(&self, number: u16) -> Option<Vec<u8>> {
        match number.checked_sub(FIRST_VECTOR) {
            None => {
                let frame = &self.call().frame;
                let value = frame
                    .register(number)
                    .or_else(|| frame.register_if_unchanged(number).filter(|_| self.survives(number)));
                value.map(|value| value.to_le_bytes().into())
            }
            // No vector register survives a call.
            Some(_) if !std::rc::Rc::ptr_eq(&self.call().frame, &self.backtrace.calls[0].frame) => None,
            Some(vector) => Some(self.backtrace.vectors.get(usize::from(vector))?.map(u128::to_le_bytes).concat()),
        }
    }

    /// Whether a register that callees are free to change still has this call's value.
    fn survives(&self, number: u16) -> bool {
        // gcc puts a variable in such a register across a call only if it has seen that the callee leaves it alone.
        let is_promised = self.call().site().scope.as_ref().is_some_and(|scope| scope.function.is_from_gcc());
        let mut information = iced_x86::InstructionInfoFactory::new();
        let mut callees = self.backtrace.calls[..self.index].iter().filter(|callee| !callee.site().is_inlined);
        let leaves_it = |callee: &Call| {
            let function = self.scene.program.function_range(callee.frame.address());
            function.is_some_and(|function| {
                code::decode_range(self.scene.memory, function).iter().all(|instruction| {
                    let mut written = information
                        .info(instruction)
                        .used_registers()
                        .iter()
                        .filter(|used| !matches!(used.access(), OpAccess::Read | OpAccess::CondRead));
                    !code::is_call(instruction)
                        && written.all(|used| registers::number(used.register()) != Some(number))
                })
            })
        };
        !self.call().is_tail_call && (is_promised || callees.all(leaves_it))
    }

    fn assemble(&self, pieces: &[Piece<Reader>]) -> Option<Storage> {
        let storage = |piece: &Piece<Reader>| match &piece.location {
            Location::Address { address } => Some(Storage::Memory(*address)),
            Location::Register { register } => {
                Some(Storage::Register(register.0, self.register(register.0)?.into_iter().map(Some).collect()))
            }
            Location::Value { value: gimli::Value::F32(number) } => Some(Storage::of(&number.to_le_bytes())),
            Location::Value { value: gimli::Value::F64(number) } => Some(Storage::of(&number.to_le_bytes())),
            Location::Value { value } => Some(Storage::of(&value.to_u64(u64::MAX).ok()?.to_le_bytes())),
            Location::Bytes { value } => Some(Storage::of(value)),
            Location::Empty | Location::ImplicitPointer { .. } => None,
        };
        if let [whole @ Piece { size_in_bits: None, .. }] = pieces {
            return storage(whole);
        }
        let mut bytes = Vec::new();
        for piece in pieces {
            let size = piece.size_in_bits.filter(|bits| bits % 8 == 0 && bits / 8 <= LARGEST_PIECE)? as usize / 8;
            let (part, mut buffer) = (
                Value { of_type: Type::Void, storage: storage(piece).unwrap_or_else(Storage::missing) },
                vec![0; size],
            );
            let is_known =
                part.part(piece.bit_offset.unwrap_or(0) / 8, Type::Void).read(self.scene.memory, &mut buffer).is_ok();
            bytes.extend(buffer.into_iter().map(|byte| is_known.then_some(byte)));
        }
        Some(Storage::Bytes(bytes.into()))
    }

    fn pieces(&self, module: &Module, entry: &Entry, name: gimli::DwAt) -> Option<Vec<Piece<Reader>>> {
        Some(self.evaluate(module, entry, name)?.result())
    }

    /// The result of a program that computes a number.
    fn number(&self, module: &Module, entry: &Entry, name: gimli::DwAt) -> Option<u64> {
        match self.pieces(module, entry, name)?.first()?.location {
            Location::Address { address } => Some(address),
            Location::Register { register } => self.call().frame.register(register.0),
            Location::Value { value } => value.to_u64(u64::MAX).ok(),
            _ => None,
        }
    }

    fn evaluate(&self, module: &Module, entry: &Entry, name: gimli::DwAt) -> Option<gimli::Evaluation<Reader>> {
        let frame = &self.call().frame;
        let mut evaluation =
            entry.expression(name, module.linked(frame.address()))?.evaluation(entry.unit().encoding());
        let typed = |bytes: &[u8], offset: gimli::UnitOffset| {
            let bytes = gimli::EndianSlice::new(bytes, gimli::LittleEndian);
            match offset.0 {
                0 => bytes.clone().read_uint(bytes.len().min(8)).ok().map(gimli::Value::Generic),
                _ => gimli::Value::parse(base_type(entry, offset)?, bytes).ok(),
            }
        };
        let mut state = evaluation.evaluate().ok()?;
        loop {
            state = match state {
                EvaluationResult::Complete => return Some(evaluation),
                EvaluationResult::RequiresMemory { address, size, base_type, .. } => {
                    let mut bytes = vec![0; size.max(1).into()];
                    self.scene.memory.peek(address, &mut bytes).ok()?;
                    evaluation.resume_with_memory(typed(&bytes, base_type)?)
                }
                EvaluationResult::RequiresRegister { register, base_type } => {
                    evaluation.resume_with_register(typed(&self.register(register.0)?, base_type)?)
                }
                EvaluationResult::RequiresFrameBase => {
                    let function = &self.call().real_site().scope.as_ref()?.function;
                    evaluation.resume_with_frame_base(self.deeper()?.number(module, function, dw::DW_AT_frame_base)?)
                }
                EvaluationResult::RequiresCallFrameCfa => {
                    evaluation.resume_with_call_frame_cfa(frame.cfa.filter(|_| !self.call().is_tail_call)?)
                }
                EvaluationResult::RequiresTls(offset) if module.is_executable => evaluation.resume_with_tls(
                    self.backtrace.thread_pointer.wrapping_sub(module.file.tls_size).wrapping_add(offset),
                ),
                EvaluationResult::RequiresEntryValue(inner) => {
                    evaluation.resume_with_entry_value(self.entry_value(entry, inner)?)
                }
                EvaluationResult::RequiresRelocatedAddress(address) => {
                    evaluation.resume_with_relocated_address(module.loaded(address))
                }
                EvaluationResult::RequiresIndexedAddress { index, relocate } => {
                    let address = entry.unit().address(index).ok()?;
                    evaluation.resume_with_indexed_address(if relocate { module.loaded(address) } else { address })
                }
                EvaluationResult::RequiresBaseType(offset) if offset.0 == 0 => {
                    evaluation.resume_with_base_type(ValueType::Generic)
                }
                EvaluationResult::RequiresBaseType(offset) => {
                    evaluation.resume_with_base_type(base_type(entry, offset)?)
                }
                _ => return None,
            }
            .ok()?;
        }
    }

    /// What a register held when the function was entered. The caller's note on the call may say what it passed.
    fn entry_value(&self, entry: &Entry, register: Expression<Reader>) -> Option<gimli::Value> {
        let register_of = |expression: Expression<Reader>, entry: &Entry| match expression
            .operations(entry.unit().encoding())
            .next()
        {
            Ok(Some(Operation::Register { register } | Operation::RegisterOffset { register, .. })) => Some(register),
            _ => None,
        };
        let wanted = register_of(register, entry)?;
        let own_calls = self.backtrace.calls[self.index..].iter().take_while(|call| call.site().is_inlined).count() + 1;
        let caller = Activation { index: self.index + own_calls, ..self.deeper()? };
        self.backtrace.calls.get(caller.index)?;
        let module = caller.module()?;
        let site = caller.call().site().scope.as_ref()?.call_site(module.linked(caller.call().frame.rip))?;
        // The note must be about this function, and not about one that jumped here.
        let callee = site.reference(dw::DW_AT_call_origin).or_else(|| site.origin())?;
        if callee.name() != self.call().real_site().scope.as_ref()?.function.name() {
            return None;
        }
        let is_wanted = |parameter: &Entry| {
            parameter.expression(dw::DW_AT_location, 0).and_then(|location| register_of(location, parameter))
                == Some(wanted)
        };
        let parameter = site.children().into_iter().find(is_wanted)?;
        let names = [dw::DW_AT_call_value, dw::DW_AT_GNU_call_site_value];
        names.into_iter().find_map(|name| caller.evaluate(module, &parameter, name)?.value_result())
    }
}

fn base_type(neighbour: &Entry, offset: gimli::UnitOffset) -> Option<ValueType> {
    let entry = neighbour.neighbour(offset)?;
    ValueType::from_encoding(gimli::DwAte(entry.number(dw::DW_AT_encoding)? as u8), entry.number(dw::DW_AT_byte_size)?)
}

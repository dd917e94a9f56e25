//! Explains a crash in a few lines.

use std::collections::BTreeMap;

use iced_x86::{Mnemonic, OpKind};
use mini64_cpu::{Access, Fault, MemoryFault, Register, Registers, Violation};
use mini64_kernel::Ending;

use crate::code::{self, Syntax};
use crate::map::Kind;
use crate::pointers::Atlas;
use crate::ranges::span;
use crate::stack::registers::{RED_ZONE, RETURN_ADDRESS};
use crate::stack::{Activation, Backtrace, Stretch};
use crate::text::{Line, Tone, counted, size};
use crate::value::{Shape, quoted_string};
use crate::{Error, Scene, Session};

/// Linux maps nothing below this, so that a member of a null pointer faults too.
const NULL_AREA: u64 = 0x1_0000;
/// A pointer this close to a region has probably run off its end.
const NEARBY: u64 = 1 << 24;
const REPEATS: usize = 3;
const MOST_CALLS: usize = 15;

/// Whether the program brought about its own end, other than by exiting.
pub fn is_crash(ending: &Ending) -> bool {
    use mini64_kernel::Signal;
    matches!(
        ending,
        Ending::Killed(_, Some(_)) | Ending::Killed(Signal::SIGABRT | Signal::SIGSEGV, _) | Ending::Deadlocked(_)
    )
}

/// A slot of the stack that does not hold what it should.
struct Damage {
    address: u64,
    /// Such as "the return address of main".
    what: String,
}

impl Session {
    /// Why the run, which is at its end, went wrong, and a backtrace. It may replay the run to find out.
    pub fn explain_crash(&mut self, syntax: Syntax) -> Vec<Line> {
        let has_faulted = matches!(self.history.ending(), Some(Ending::Killed(_, Some(_))));
        let scene = self.scene();
        let (thread, fault) = (scene.current_thread(), scene.machine.last_fault().cloned().filter(|_| has_faulted));
        let registers = scene.registers(thread).clone();
        if fault.is_some() && !scene.is_code(registers.rip) && scene.has_just_returned(&registers) {
            return self.explain_bad_return(thread, &registers, syntax);
        }
        let backtrace = scene.backtrace(&registers);
        let crash =
            Crash { atlas: Atlas::new(&scene, &[]), scene: &scene, registers: &registers, backtrace: &backtrace };
        let (mut reasons, damage) =
            (Vec::from_iter(fault.as_ref().and_then(|fault| crash.reason(fault))), crash.damage());
        let failed =
            fault.and_then(|_| scene.disassemble(registers.rip, syntax).filter(|_| scene.is_code(registers.rip)));
        let calls = backtrace.draw(REPEATS, MOST_CALLS);
        reasons.extend(damage.map(|damage| self.explain_damage(&damage, syntax)));
        reasons.extend(failed.map(|text| format!("The instruction that failed is `{text}`.")));
        reasons.into_iter().map(Line::plain).chain(calls).collect()
    }

    /// `ret` has taken an address at which there is no code. The frames make sense only before it.
    fn explain_bad_return(&mut self, thread: i32, registers: &Registers, syntax: Syntax) -> Vec<Line> {
        let address = registers[Register::Rsp].wrapping_sub(8);
        let Session { history, program, .. } = self;
        let before = history.excursion(|history| {
            history.go_to(history.now().saturating_sub(1))?;
            let scene = Scene::new(history.machine(), program);
            Ok(scene.backtrace(scene.registers(thread)))
        });
        let function = before.as_ref().map_or("a function", |backtrace| backtrace.calls[0].function());
        let reason = if self.scene().is_argument_count(address) {
            let entry = self.program.modules().first().map_or(0, |module| module.loaded(module.file.entry));
            format!(
                "Returned into argc: the program starts in {}, so nothing called that, and `ret` took argc ({}) for a \
                 return address. Link with start-up code, or end with the exit system call.",
                self.program.sites(entry).last().map_or(function, |site| &site.function),
                registers.rip
            )
        } else {
            self.explain_damage(&Damage { address, what: format!("the return address of {function}") }, syntax)
        };
        [Line::plain(reason)]
            .into_iter()
            .chain(before.iter().flat_map(|backtrace| backtrace.draw(REPEATS, MOST_CALLS)))
            .collect()
    }

    fn explain_damage(&mut self, Damage { address, what }: &Damage, syntax: Syntax) -> String {
        let value = self.scene().word(*address).unwrap_or(0);
        let is_text = value.to_le_bytes().iter().filter(|byte| byte.is_ascii_graphic()).count() >= 6;
        let text = quoted_string(self.scene().memory, *address, 8)
            .filter(|_| is_text)
            .map(|_| format!(" (\"{}\")", value.to_le_bytes().escape_ascii()));
        let overwritten = format!(
            "Stack smashed: {what}, at {address:#x}, was overwritten with {value:#x}{}",
            text.unwrap_or_default()
        );
        match self.who_wrote(span(*address, 8), syntax) {
            Ok(Some(writer)) if writer.is_push => {
                format!("Unbalanced stack: in place of {what} there is {value:#x}, left by {writer}.")
            }
            Ok(Some(writer)) if writer.is_call => {
                format!("The code that {what} points to is gone. It was pushed by {writer}.")
            }
            Ok(Some(writer)) => format!("{overwritten} by {writer}."),
            Ok(None) => {
                format!("Unbalanced stack: {what} was looked for at {address:#x}, where nothing was ever written.")
            }
            Err(Error::Replay(_)) => {
                format!("{overwritten}. The writer is unknown: the journal of the run's inputs overflowed.")
            }
            Err(error) => format!("{overwritten}. The writer is unknown: {error}."),
        }
    }
}

impl Scene<'_> {
    fn has_just_returned(&self, registers: &Registers) -> bool {
        let rsp = registers[Register::Rsp];
        let pushed = self.word(rsp).and_then(|after| code::call_before(self.memory, after));
        // A call through a pointer leaves the same signs if the slot below happens to hold the same value.
        let was_called = pushed.is_some_and(|call| {
            call.is_call_near_indirect() && self.call_target(&call, registers) == Some(registers.rip)
        });
        self.word(rsp.wrapping_sub(8)) == Some(registers.rip) && !was_called
    }

    fn call_target(&self, call: &iced_x86::Instruction, after: &Registers) -> Option<u64> {
        let mut before = after.clone();
        before[Register::Rsp] = after[Register::Rsp].wrapping_add(8);
        code::general_register(call.op0_register())
            .map(|register| before[register])
            .or_else(|| self.word(code::operand_address(call, &before)?))
    }

    /// Whether `address` is where the kernel put `argc`: as many pointers up the stack follow it, and then a null one.
    fn is_argument_count(&self, address: u64) -> bool {
        let word = |index: u64| self.word(address.wrapping_add(index.wrapping_mul(8)));
        let points_up =
            |index| word(index).is_some_and(|string| string > address && self.memory.region_at(string).is_some());
        word(0).is_some_and(|count| count > 0 && (1..=count).all(points_up) && word(count + 1) == Some(0))
    }
}

struct Crash<'a> {
    scene: &'a Scene<'a>,
    atlas: Atlas<'a>,
    registers: &'a Registers,
    backtrace: &'a Backtrace,
}

impl Crash<'_> {
    fn reason(&self, fault: &Fault) -> Option<String> {
        let instruction = code::decode(self.scene.memory, self.registers.rip).unwrap_or_default();
        Some(match *fault {
            Fault::Memory(fault) if fault.access == Access::Execute => self.bad_jump(fault),
            Fault::Memory(MemoryFault { address, .. }) if self.is_overflow(address) => self.overflow(),
            Fault::Memory(MemoryFault { address, mapped: true, access }) => self.forbidden(address, access)?,
            Fault::Protection(Violation::NotCanonical(_)) if code::is_return(&instruction) => return None,
            Fault::Memory(MemoryFault { address, .. })
            | Fault::Protection(Violation::NotCanonical(address))
            | Fault::StackSegment(address) => self.bad_pointer(address, &instruction),
            Fault::Protection(Violation::Misaligned(address)) => self.misaligned(address),
            Fault::Divide => self.division(&instruction)?,
            _ => return None,
        })
    }

    fn bad_pointer(&self, address: u64, instruction: &iced_x86::Instruction) -> String {
        let base = code::general_register(instruction.memory_base()).map(|register| self.registers[register]);
        let pointer = if address < NULL_AREA { 0 } else { base.unwrap_or(address) };
        let named = self.pointer_named(pointer);
        if address < NULL_AREA {
            let offset = if address == 0 {
                String::new()
            } else {
                format!(", and the access is {} past it", counted(address, "byte"))
            };
            return format!("Null pointer: {} is NULL{offset}.", named.as_deref().unwrap_or("a pointer"));
        }
        let distance = |region: &&crate::map::Region| region.start.abs_diff(address).min(region.end.abs_diff(address));
        let place = match self.atlas.regions.iter().filter(|region| region.permissions != "---").min_by_key(distance) {
            Some(region) if distance(&region) > NEARBY => {
                format!("far from everything; the nearest region is {}", region.name)
            }
            Some(region) if address == region.end => format!("just past the end of {}", region.name),
            Some(region) if address > region.end => {
                format!("{} past the end of {}", size(address - region.end), region.name)
            }
            Some(region) => format!("{} below {}", size(region.start.saturating_sub(address)), region.name),
            None => "in no region".into(),
        };
        format!(
            "Wild pointer: {address:#x} is {place}.{}",
            named.map(|name| format!(" It comes from {name}.")).unwrap_or_default()
        )
    }

    /// The one pointer variable of the user's innermost function that has this value.
    fn pointer_named(&self, pointer: u64) -> Option<String> {
        let index = self.backtrace.first_users_call().filter(|&index| index == 0)?;
        let mut variables = Activation::new(self.scene, self.backtrace, index).variables();
        variables.retain(|variable| {
            matches!(variable.value.of_type.shape(), Shape::Pointer(_))
                && variable.value.integer(self.scene.memory).is_ok_and(|value| value == pointer.into())
        });
        if let [only] = &variables[..] { Some(format!("`{}`", only.name)) } else { None }
    }

    fn forbidden(&self, address: u64, access: Access) -> Option<String> {
        let region = self.atlas.region(address)?;
        let what = match (region.kind, self.scene.program.symbol_at(address)) {
            _ if access == Access::Read || region.permissions == "---" => {
                return Some(format!(
                    "Wild pointer: {address:#x} is in memory that may not be used at all ({}).",
                    region.name
                ));
            }
            (Kind::Text, _) => format!("the code of {}", self.atlas.describe_code(address)),
            (_, Some((_, symbol))) => format!("the constant `{}`, in {}", symbol.name(), region.name),
            (Kind::Rodata, None) => format!("the string literal {}, in {}", self.literal(address)?, region.name),
            _ => region.name.clone(),
        };
        Some(format!("Write to read-only memory: {address:#x} is in {what}."))
    }

    fn literal(&self, address: u64) -> Option<String> {
        let is_text = |address: &u64| {
            self.scene.word(*address).is_some_and(|word| matches!(word as u8, b' '..=b'~' | b'\n' | b'\t'))
        };
        let start = (0..address).rev().take(40).take_while(is_text).last().unwrap_or(address);
        quoted_string(self.scene.memory, start, 40)
    }

    fn bad_jump(&self, MemoryFault { address, .. }: MemoryFault) -> String {
        match self.atlas.describe(address) {
            Some(place) => format!("Jump into data: {address:#x} ({place}) may not be executed."),
            None if address < NULL_AREA => "Null pointer: a function pointer is NULL.".into(),
            None => format!("Wild pointer: there is no code at {address:#x}."),
        }
    }

    /// Whether the access was to the newest frame, and that lies below the stack that its callers are on.
    fn is_overflow(&self, address: u64) -> bool {
        let frame = &self.backtrace.calls[0].frame;
        let top = frame.cfa.filter(|&cfa| self.scene.memory.check(cfa, 1, Access::Write).is_ok());
        top.is_some_and(|top| (frame.rsp().saturating_sub(RED_ZONE)..top).contains(&address))
    }

    fn overflow(&self) -> String {
        let mut usage = BTreeMap::<&str, (u64, u64)>::new();
        for call in self.backtrace.calls.iter().filter(|call| call.has_frame()) {
            let (count, bytes) = usage.entry(call.function()).or_default();
            (*count, *bytes) = (*count + 1, *bytes + call.frame.cfa.map_or(0, |cfa| cfa - call.frame.rsp()));
        }
        let stack = self.backtrace.calls.last().and_then(|call| self.atlas.region(call.frame.rsp()));
        let stack = stack.map_or("the stack".into(), |stack| format!("the stack's {}", size(stack.end - stack.start)));
        match usage.into_iter().max_by_key(|(_, (_, bytes))| *bytes) {
            Some((function, (1, bytes))) => {
                format!("Stack overflow: the frame of {function} takes {}, too much for {stack}.", size(bytes))
            }
            Some((function, (depth, bytes))) => {
                let each = size((bytes + depth / 2) / depth);
                format!(
                    "Stack overflow: {function} is {} deep, at {each} a frame, and has filled {stack}.",
                    counted(depth, "call")
                )
            }
            None => "Stack overflow.".into(),
        }
    }

    fn misaligned(&self, address: u64) -> String {
        let calls = &self.backtrace.calls;
        let is_off = |call: &crate::stack::Call| call.frame.cfa.is_some_and(|cfa| cfa % 16 != 0);
        let outermost = calls.iter().take_while(|call| is_off(call)).count();
        match (self.atlas.region(address).map(|region| region.kind), outermost.checked_sub(1), calls.get(outermost)) {
            (Some(Kind::Stack), Some(callee), Some(caller)) => format!(
                "Misaligned stack: rsp must be a multiple of 16 at a call, but it was {:#x} when {} called {}.",
                caller.frame.rsp(),
                caller.site(),
                calls[callee].function()
            ),
            _ => format!(
                "Misaligned access: this vector instruction needs an address that is a multiple of its size, and {address:#x} is not."
            ),
        }
    }

    fn division(&self, instruction: &iced_x86::Instruction) -> Option<String> {
        let (divisor, size) = match instruction.op0_kind() {
            OpKind::Register => {
                (self.registers[code::general_register(instruction.op0_register())?], instruction.op0_register().size())
            }
            _ => (
                self.scene.word(code::operand_address(instruction, self.registers)?)?,
                instruction.memory_size().size(),
            ),
        };
        Some(match (divisor << (64 - 8 * size)) as i64 >> (64 - 8 * size) {
            0 => "Division by zero.".into(),
            -1 if instruction.mnemonic() == Mnemonic::Idiv => "Division overflow: the most negative integer divided by -1 does not fit.".into(),
            _ => "Division overflow: the quotient does not fit. The dividend's upper half is in rdx; was that cleared or sign-extended?".into(),
        })
    }

    /// A return address that ends the backtrace early, or else a canary that the C library has found changed.
    fn damage(&self) -> Option<Damage> {
        let calls = &self.backtrace.calls;
        let last = calls.last()?;
        // Without call frame information the backtrace may have ended for want of a frame pointer.
        let slot =
            self.scene.layout(last.frame.address()).and_then(|_| self.scene.saved_at(&last.frame, RETURN_ADDRESS));
        if let Some(address) = slot.filter(|&slot| {
            self.scene.word(slot).is_some_and(|target| !self.scene.is_code(target))
                && !self.scene.is_argument_count(slot)
        }) {
            return Some(Damage { address, what: format!("the return address of {}", last.function()) });
        }
        let guarded = calls.get(calls.iter().rposition(|call| call.function().starts_with("__stack_chk_fail"))? + 1)?;
        let canary = self.scene.uses(&guarded.frame).into_iter().find(|used| used.canary_set_at.is_some())?;
        Some(Damage { address: canary.address, what: format!("the canary of {}", guarded.function()) })
    }
}

impl Backtrace {
    /// A line for each call up to the user's outermost one, with recursion folded.
    pub(crate) fn draw(&self, repeats: usize, most: usize) -> Vec<Line> {
        let depth = self.users_depth();
        let lines = self.fold(repeats, most).into_iter().filter_map(|stretch| match stretch {
            Stretch::Call(index) => (index < depth).then(|| self.calls[index].title(index)),
            Stretch::Folded(range, period) => {
                (range.start < depth).then(|| Line::new(Tone::Dim, self.describe_fold(&range, period)))
            }
        });
        lines.collect()
    }
}

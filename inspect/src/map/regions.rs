//! Gives the kernel's mappings the names that a lecture uses.

use std::ops::Range;

use mini64_cpu::{Register, Rights};

use super::{Kind, Region};
use crate::Scene;
use crate::program::Module;
use crate::ranges::overlap;
use crate::text::file_name;

impl Scene<'_> {
    /// All regions from low to high, with nothing in them yet.
    pub(crate) fn regions(&self) -> Vec<Region> {
        let mut regions: Vec<Region> = Vec::new();
        for mapping in self.memory.regions() {
            let mut start = mapping.start;
            while start < mapping.end {
                let module = self.program.module_at(start).filter(|_| &*mapping.label != "[heap]");
                let next = match module {
                    Some(module) => part_of_module(module, start..mapping.end, mapping.rights),
                    None => self.other_region(start..mapping.end, &mapping),
                };
                start = next.end;
                match regions.last_mut() {
                    // The bss begins in the last page that comes from the file.
                    Some(last) if next.kind == Kind::Bss && (&last.name, last.end) == (&next.name, next.start) => {
                        last.end = next.end
                    }
                    _ => regions.push(next),
                }
            }
        }
        regions
    }

    fn other_region(&self, range: Range<u64>, mapping: &mini64_cpu::Region) -> Region {
        let threads = self.machine.threads();
        let thread = threads.iter().find(|thread| range.contains(&thread.registers[Register::Rsp]));
        let (name, kind) = match (&*mapping.label, thread) {
            ("[stack]", _) => ("stack".into(), Kind::Stack),
            ("[heap]", _) => ("heap".into(), Kind::Heap),
            ("", Some(thread)) => (format!("stack of thread {}", thread.id), Kind::Stack),
            ("", None) if mapping.rights.is_empty() => ("reserved".into(), Kind::Mapping),
            ("", None) => ("anonymous".into(), Kind::Mapping),
            (label, _) => (file_name(label).into(), Kind::Mapping),
        };
        let file = mapping.label.starts_with('/').then(|| mapping.label.to_string());
        Region {
            file_bytes: file.as_ref().map_or(0, |_| range.end - range.start),
            file,
            rsp: thread.map(|thread| thread.registers[Register::Rsp]),
            ..empty(name, kind, range, mapping.rights)
        }
    }

    /// How many bytes of one of the user's regions belong to any symbol.
    pub(super) fn named_bytes(&self, region: &Region) -> u64 {
        let module = self.program.module_at(region.start).filter(|module| !module.file.is_library);
        module.map_or(0, |module| {
            module
                .file
                .symbols()
                .distinct()
                .map(|(range, _)| overlap(&module.loaded_range(&range), &region.range()))
                .sum()
        })
    }
}

/// The region that begins `range`, which starts inside `module`.
fn part_of_module(module: &Module, range: Range<u64>, rights: Rights) -> Region {
    let file = &module.file;
    let (start, mut end) = (module.linked(range.start), module.linked(range.end.min(module.range().end)));
    let has_section = |name: &str| {
        file.sections.iter().any(|section| section.name.starts_with(name) && overlap(&section.range, &(start..end)) > 0)
    };
    let with_bss = file.segments.iter().find(|segment| {
        segment.stored.end < segment.range.end && segment.stored.end < end && start < segment.range.end
    });
    let (kind, name) = match with_bss.map(|segment| segment.stored.end) {
        _ if rights.is_empty() => (Kind::Mapping, "gap"),
        _ if rights.contains(Rights::EXECUTE) => (Kind::Text, "text"),
        Some(bss) if rights.contains(Rights::WRITE) && bss <= start => (Kind::Bss, "bss"),
        bss if rights.contains(Rights::WRITE) => {
            end = bss.unwrap_or(end);
            (Kind::Data, "data")
        }
        _ if overlap(&file.relro, &(start..end)) > 0 => (Kind::Relro, "relro"),
        _ if start == file.span().start && !has_section(".rodata") => (Kind::Headers, "headers"),
        _ => (Kind::Rodata, "rodata"),
    };
    let name = if module.is_executable { name.into() } else { format!("{} {name}", file.name()) };
    let sections = file.sections.iter().filter(|section| overlap(&section.range, &(start..end)) > 0);
    Region {
        file: Some(file.path.to_string()),
        file_bytes: file.segments.iter().map(|segment| overlap(&segment.stored, &(start..end))).sum(),
        library: file.is_library,
        sections: sections.map(|section| section.name.clone()).collect(),
        ..empty(name, kind, module.loaded_range(&(start..end)), rights)
    }
}

fn empty(name: String, kind: Kind, range: Range<u64>, rights: Rights) -> Region {
    let letters = [(Rights::READ, 'r'), (Rights::WRITE, 'w'), (Rights::EXECUTE, 'x')];
    Region {
        name,
        kind,
        start: range.start,
        end: range.end,
        permissions: letters
            .into_iter()
            .map(|(right, letter)| if rights.contains(right) { letter } else { '-' })
            .collect(),
        file: None,
        file_bytes: 0,
        library: false,
        sections: Vec::new(),
        symbols: Vec::new(),
        library_bytes: 0,
        blocks: Vec::new(),
        omitted: 0,
        rsp: None,
    }
}

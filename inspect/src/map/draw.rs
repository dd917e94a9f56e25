//! Draws an address space as text.

use std::collections::BTreeMap;

use super::{Block, Global, Kind, Map, Region};
use crate::text::{Line, Order, Tone, counted, file_name, size};

/// More functions, variables or heap blocks than this in one region are summed up.
pub(super) const MOST_ITEMS: usize = 24;

impl Map {
    /// The picture. With `everything`, libraries are not folded and long lists are not cut.
    pub fn draw(&self, order: Order, everything: bool) -> Vec<Line> {
        let is_folded = |region: &Region| region.library && !everything;
        let mut boxes = Vec::new();
        for group in self.regions.chunk_by(|a, b| is_folded(a) && is_folded(b) && a.file == b.file) {
            let (first, last) = (&group[0], &group[group.len() - 1]);
            let lines = match &first.file {
                Some(path) if is_folded(first) => {
                    vec![
                        heading(file_name(path), "", last.end - first.start)
                            .with(Tone::Dim, "  shared library: text, data and bss"),
                    ]
                }
                _ => self.region(first, order, if everything { usize::MAX } else { MOST_ITEMS }),
            };
            boxes.push((first.start, last.end, lines));
        }
        if self.regions.iter().all(|region| region.kind != Kind::Heap)
            && let Some(last) =
                self.regions.iter().rposition(|region| matches!(&*region.name, "text" | "rodata" | "data" | "bss"))
            && let Some(index) = boxes.iter().position(|(_, end, _)| *end == self.regions[last].end)
        {
            let line = inside().with(Tone::Heading, "heap").with(Tone::Dim, "  empty so far");
            boxes.insert(index + 1, (self.regions[last].end, self.regions[last].end, vec![line]));
        }
        stack_up(order.arrange(boxes), order)
    }

    fn region(&self, region: &Region, order: Order, most: usize) -> Vec<Line> {
        let (down, up) = if order == Order::HighFirst { ("↓", "↑") } else { ("↑", "↓") };
        let stored = format!("{} in the file", size(region.file_bytes));
        let remark = match region.kind {
            Kind::Headers => format!("ELF headers; {stored}"),
            Kind::Text => format!("instructions; {stored}"),
            Kind::Rodata => format!("read-only data; {stored}"),
            Kind::Relro => format!("read-only once relocated; {stored}"),
            Kind::Data => format!("variables; {stored}"),
            Kind::Bss => "variables that start as zero; none in the file".into(),
            Kind::Heap => format!("grows {up}"),
            Kind::Stack => format!(
                "grows {down}{}",
                region.rsp.map(|rsp| format!("; {} in use", size(region.end - rsp))).unwrap_or_default()
            ),
            Kind::Mapping => region.file.clone().unwrap_or_default(),
        };
        let mut lines = vec![
            heading(&region.name, &region.permissions, region.end - region.start)
                .with(Tone::Dim, format!("  {remark}").trim_end()),
        ];
        lines.extend(order.arrange(region.symbols.iter().take(most)).into_iter().map(global));
        if let Some(more) = region.symbols.len().checked_sub(most).filter(|&more| more > 0) {
            lines.push(aside(format_args!("and {}; --all lists them", counted(more as u64, "more symbol"))));
        }
        if region.library_bytes > 0 {
            lines.push(aside(format_args!("{} from libraries", size(region.library_bytes))));
        }
        lines.extend(blocks(&region.blocks, order, most));
        lines.extend(
            self.blocks_unknown
                .iter()
                .filter(|_| region.kind == Kind::Heap)
                .map(|why| aside(format_args!("its blocks are not known: {why}"))),
        );
        lines
    }
}

/// Puts a line with its address at each boundary.
fn stack_up(boxes: Vec<(u64, u64, Vec<Line>)>, order: Order) -> Vec<Line> {
    let boundary = |address: u64, corner: &str| {
        Line::plain(format_args!("{address:#14x} ")).with(Tone::Dim, format_args!("{corner}{}", "─".repeat(60)))
    };
    let (mut lines, mut previous) = (Vec::new(), None::<u64>);
    for (start, end, contents) in boxes {
        let (near, far) = if order == Order::HighFirst { (end, start) } else { (start, end) };
        if let Some(previous) = previous.filter(|&previous| previous != near) {
            lines.push(boundary(previous, "├"));
            lines.push(Line::new(Tone::Dim, format_args!("{:15}┆ {} not mapped", "", size(previous.abs_diff(near)))));
        }
        lines.push(boundary(near, if previous.is_none() { "┌" } else { "├" }));
        lines.extend(contents);
        previous = Some(far);
    }
    lines.extend(previous.map(|last| boundary(last, "└")));
    lines
}

fn inside() -> Line {
    Line::new(Tone::Dim, format_args!("{:15}│ ", ""))
}

fn item(address: u64) -> Line {
    Line::new(Tone::Dim, format_args!("{address:#14x} │   "))
}

fn aside(text: impl std::fmt::Display) -> Line {
    inside().with(Tone::Dim, format_args!("  {text}"))
}

fn heading(name: &str, permissions: &str, bytes: u64) -> Line {
    inside()
        .with(Tone::Heading, format_args!("{name:7} "))
        .with(Tone::Plain, format_args!("{permissions}  {}", size(bytes)))
}

fn global(global: &Global) -> Line {
    let line = item(global.address).with(Tone::Variable, &global.declaration);
    let line = line.with(Tone::Plain, global.value.as_ref().map(|value| format!(" = {value}")).unwrap_or_default());
    let line =
        global.points_to.iter().fold(line, |line, target| line.with(Tone::Dim, format_args!(" → {}", target.name)));
    let from = global.object.as_ref().map(|object| format!(" from {object}")).unwrap_or_default();
    line.with(Tone::Dim, format_args!("  ({}{from})", size(global.size)))
}

fn blocks(all: &[Block], order: Order, most: usize) -> Vec<Line> {
    let (own, others): (Vec<_>, Vec<_>) = all.iter().partition(|block| block.function.is_some());
    let maker = |block: &Block| {
        let source = block.source.as_ref().map(|source| format!(" at {source}")).unwrap_or_default();
        format!("  from {} in {}{source}", block.through, block.function.as_deref().unwrap_or_default())
    };
    let total = |blocks: &[&Block]| {
        format!("{} ({})", counted(blocks.len() as u64, "block"), size(blocks.iter().map(|block| block.size).sum()))
    };
    let mut lines = Vec::new();
    if own.len() <= most {
        let one = |block: &Block| {
            item(block.address)
                .with(Tone::Variable, format_args!("block of {}", size(block.size)))
                .with(Tone::Plain, maker(block))
        };
        lines.extend(order.arrange(own).into_iter().map(one));
    } else {
        let mut by_maker = BTreeMap::<String, Vec<&Block>>::new();
        own.into_iter().for_each(|block| by_maker.entry(maker(block)).or_default().push(block));
        let mut groups = Vec::from_iter(by_maker);
        groups.sort_by_key(|(_, blocks)| std::cmp::Reverse(blocks.iter().map(|block| block.size).sum::<u64>()));
        lines.extend(groups.iter().take(most).map(|(maker, blocks)| {
            inside().with(Tone::Variable, format_args!("  {}", total(blocks))).with(Tone::Plain, maker)
        }));
        let rest = Vec::from_iter(groups.iter().skip(most).flat_map(|(_, blocks)| blocks).copied());
        lines.extend(
            (!rest.is_empty()).then(|| aside(format_args!("{} from other places; --all lists them", total(&rest)))),
        );
    }
    lines.extend((!others.is_empty()).then(|| aside(format_args!("{} for libraries", total(&others)))));
    lines
}

//! Places the output sections in memory as a script's `SECTIONS` command says.

use object::elf;

use super::addresses::{NO_ROOM, SIZE_LIMIT, align, align_thread_block};
use super::order::{Rank, rank};
use super::statements::{Round, repeat};
use super::{Chunk, Content, Layout, OutputSection, segments};
use crate::error::Error;
use crate::name::printable;
use crate::options::{MAX_ALIGNMENT, Options};
use crate::script::{Output, Script, Statement, Step};

enum Action<'a> {
    Run(&'a Statement),
    /// Place the next output section. An *orphan*, which the script does not mention, has no description.
    Place(Option<&'a Output>),
}

pub fn place(layout: &mut Layout) -> Result<(), Error> {
    let program = layout.contents.program;
    let script = &program.options.script;
    for (section, output) in layout.sections[1..].iter_mut().zip(&script.outputs) {
        prepare(section, output, script);
    }
    let actions = plan(layout);
    align_thread_block(&mut layout.sections);
    let inputs: Vec<_> = layout.sections.iter().map(|section| section.chunks.clone()).collect();
    repeat(layout, |layout, round| {
        layout.fills.clear();
        let regions = script.regions.iter().map(|region| region.origin).collect();
        let mut placer = Placer { layout, round, script, regions, last_region: None, last_shift: 0 };
        let mut next = inputs.iter().enumerate().skip(1);
        for action in &actions {
            match *action {
                Action::Run(statement) => placer.round.run(placer.layout, statement),
                Action::Place(output) => placer.place(next.next().expect("each has a section"), output)?,
            }
        }
        place_headers(&mut layout.sections, program.options);
        segments::describe(layout)?;
        layout.take_note();
        Ok(())
    })
}

/// Settles the form of the section.
fn prepare(section: &mut OutputSection, output: &Output, script: &Script) {
    if let Some(alignment) = output.input_alignment {
        section
            .chunks
            .iter_mut()
            .filter(|chunk| chunk.content.input().is_some())
            .for_each(|it| it.alignment = alignment);
        section.form.alignment = alignment;
    }
    let is_data =
        |step: &Step| matches!(*step, Step::Statement(it) if matches!(script.statements[it], Statement::Data(..)));
    let has_data = output.body.iter().any(is_data);
    if section.chunks.is_empty() {
        section.form.kind = elf::SHT_NOBITS;
        section.form.flags = if has_data { elf::SHF_ALLOC } else { elf::SHF_ALLOC | elf::SHF_WRITE };
    }
    if output.is_uninitialised {
        section.form.kind = elf::SHT_NOBITS;
    } else if has_data && section.is_zeros() {
        section.form.kind = elf::SHT_PROGBITS;
    }
}

/// Code, constants, data, zeros, and what is not loaded.
fn class(section: &OutputSection, options: &Options) -> usize {
    match rank(section, options) {
        Rank::NotLoaded => 6,
        Rank::Symbols => 7,
        _ if section.is_code() => 0,
        Rank::ThreadData => 2,
        Rank::ThreadZeros => 3,
        _ if section.is_zeros() => 5,
        _ if section.form.flags.contains(elf::SHF_WRITE) => 4,
        _ => 1,
    }
}

/// Puts each orphan after the last section that is most like it, and sorts the layout's sections to match.
fn plan<'a>(layout: &mut Layout<'a>) -> Vec<Action<'a>> {
    let options = layout.contents.program.options;
    let script = &options.script;
    let mut described: Vec<_> = layout.sections.drain(1..).map(Some).collect();
    let mut orphans: Vec<_> = described.drain(script.outputs.len()..).flatten().collect();
    orphans.sort_by_key(|orphan| (class(orphan, options), rank(orphan, options)));

    let step_for = |wanted: usize| {
        let candidates = script.steps.iter().enumerate().filter_map(|(step, it)| match *it {
            Step::Output(output) => Some((described[output].as_ref().filter(|it| !it.chunks.is_empty())?, step)),
            _ => None,
        });
        let candidates = candidates.map(|(section, step)| (class(section, options), step));
        let anchor = candidates.filter(|&(class, _)| class <= wanted && wanted < 6).max();
        // Symbols after a section mark its end, but a move of the location counter prepares for the next.
        let begins_next = |step: &Step| match *step {
            Step::Statement(it) => anchor.is_some() && matches!(script.statements[it], Statement::Move(_)),
            _ => wanted < 6,
        };
        let from = anchor.map_or(0, |(_, step)| step + 1);
        script.steps[from..].iter().position(begins_next).map_or(script.steps.len(), |later| from + later)
    };
    let steps_by_class = [0, 1, 2, 3, 4, 5, 6, 7].map(step_for);
    let step_of = |orphan: &OutputSection| steps_by_class[class(orphan, options)];
    orphans.sort_by_key(step_of);

    let (mut actions, mut orphans) = (Vec::new(), orphans.into_iter().peekable());
    for step in 0..=script.steps.len() {
        while let Some(orphan) = orphans.next_if(|orphan| step_of(orphan) == step) {
            actions.push(Action::Place(None));
            layout.sections.push(orphan);
        }
        match script.steps.get(step) {
            Some(&Step::Statement(statement)) => actions.push(Action::Run(&script.statements[statement])),
            Some(&Step::Output(output)) => {
                actions.push(Action::Place(Some(&script.outputs[output])));
                layout.sections.extend(described[output].take());
            }
            _ => {}
        }
    }
    actions
}

/// The headers are loaded only if the script leaves room for them in the first page.
fn place_headers(sections: &mut [OutputSection], options: &Options) {
    let (headers, rest) = sections.split_first_mut().expect("there are always headers");
    let first = rest.iter().filter(|section| section.memory_size() > 0).min_by_key(|section| section.address);
    let is_wanted = options.script.headers.is_empty() || options.script.headers.iter().any(|it| it.holds_headers);
    let room = |first: &OutputSection| first.address % options.segment_alignment;
    let first = first.filter(|first| room(first) >= headers.size && is_wanted && options.is_paged());
    (headers.form.flags, headers.address, headers.load_address) = match first.filter(|_| !options.is_raw_binary()) {
        Some(first) => (elf::SHF_ALLOC, first.address - room(first), first.load_address.wrapping_sub(room(first))),
        None => (elf::SectionFlags(0), 0, 0),
    };
}

struct Placer<'p, 'a> {
    layout: &'p mut Layout<'a>,
    round: &'p mut Round,
    script: &'a Script,
    /// The next free address in each region of `MEMORY`.
    regions: Vec<u64>,
    /// The regions in which the last section runs and is loaded.
    last_region: Option<(usize, Option<usize>)>,
    /// How far from its address the last section is loaded.
    last_shift: u64,
}

impl<'a> Placer<'_, 'a> {
    fn place(&mut self, (index, inputs): (usize, &Vec<Chunk>), output: Option<&'a Output>) -> Result<(), Error> {
        let section = &self.layout.sections[index];
        let has_statements = output.is_some_and(|it| it.body.iter().any(|step| matches!(step, Step::Statement(_))));
        let is_vacant = !has_statements && inputs.iter().all(|chunk| chunk.size == 0);
        let (outer_dot, is_loaded) = (self.round.dot, section.is_loaded());
        let (address, load_address, regions) = match is_loaded && !is_vacant {
            true => self.choose_addresses(index, output)?,
            false => (if is_loaded { outer_dot } else { 0 }, outer_dot.wrapping_add(self.last_shift), None),
        };
        let section = &mut self.layout.sections[index];
        (section.address, section.load_address) = (address, if is_loaded { load_address } else { 0 });
        (self.round.dot, self.round.section_start) = (address, Some(address));
        let chunks = self.fill(inputs, output);
        self.round.section_start = None;

        let section = &mut self.layout.sections[index];
        let size = self.round.dot - address;
        if size > SIZE_LIMIT || self.round.dot == u64::MAX {
            section.size = 0;
            return Err(NO_ROOM);
        }
        (section.chunks, section.size) = (chunks, size);
        self.round.dot = if is_loaded && !is_vacant { address + section.memory_size() } else { outer_dot };
        if let Some((region, load_region)) = regions {
            let load_end = load_address.saturating_add(section.file_size());
            self.use_region(region, self.round.dot, index);
            load_region.into_iter().for_each(|region| self.use_region(region, load_end, index));
        }
        Ok(())
    }

    /// Where a section runs, where it is loaded, and the regions of the two.
    fn choose_addresses(&mut self, index: usize, output: Option<&Output>) -> Result<Addresses, Error> {
        let Self { layout, round, script, .. } = self;
        let mut value = |expression: Option<_>| expression.map(|expression| round.evaluate(layout, expression));
        let given = value(output.and_then(|output| output.address.as_ref()));
        let given_load = value(output.and_then(|output| output.load_address.as_ref()));
        let asked = value(output.and_then(|output| output.alignment.as_ref())).unwrap_or(1).max(1);
        let section = &mut layout.sections[index];
        let given = layout.contents.program.options.section_start(section.name).or(given);
        if !asked.is_power_of_two() || asked > MAX_ALIGNMENT {
            round.complain(format!("{} cannot be aligned to {asked:#x}", printable(section.name)));
        } else {
            section.form.alignment = section.form.alignment.max(asked as u32);
        }

        let named = |name: &Option<Vec<u8>>| {
            name.as_ref().map(|name| script.region(name).map(|it| it.0)).transpose().map_err(Error::Script)
        };
        let regions = match output {
            Some(output) => {
                let suitable = || script.regions.iter().position(|it| it.suits(section.form.flags) && given.is_none());
                let load_region = named(&output.load_region)?;
                named(&output.region)?.or_else(suitable).map(|region| (region, load_region))
            }
            None => self.last_region,
        };
        let alignment = u64::from(section.form.alignment);
        let address = match given {
            Some(address) if asked.is_power_of_two() => align(address, asked),
            _ => align(regions.map_or(round.dot, |(region, _)| self.regions[region]), alignment),
        };
        let stays_in_region = regions.map(|it| it.0) == self.last_region.map(|it| it.0);
        let load_address = match (given_load, regions) {
            (Some(load_address), _) => load_address,
            (None, Some((_, Some(region)))) => align(self.regions[region], alignment),
            _ if stays_in_region && address >= round.dot => address.wrapping_add(self.last_shift),
            _ => address,
        };
        (self.last_region, self.last_shift) = (regions, load_address.wrapping_sub(address));
        Ok((address, load_address, regions))
    }

    fn use_region(&mut self, number: usize, end: u64, section: usize) {
        let region = &self.script.regions[number];
        self.regions[number] = end;
        if let excess @ 1.. = end.saturating_sub(region.origin.saturating_add(region.length)) {
            let (section, region) = (printable(self.layout.sections[section].name), printable(&region.name));
            self.round
                .complain(format!("{section} does not fit in the region {region}: it overflows by {excess} bytes"));
        }
    }

    /// Goes through the body of an output section.
    fn fill(&mut self, mut inputs: &[Chunk], output: Option<&'a Output>) -> Vec<Chunk> {
        let mut body = Body { chunks: Vec::new(), start: self.round.dot, pattern: output.map_or(&[], |it| &it.fill) };
        for step in output.iter().flat_map(|output| &output.body) {
            match *step {
                Step::Rule(rule) => {
                    let count = inputs.iter().take_while(|chunk| chunk.position as usize == rule).count();
                    inputs.split_off(..count).into_iter().flatten().for_each(|&chunk| self.append(&mut body, chunk));
                }
                Step::Statement(statement) => match &self.script.statements[statement] {
                    Statement::Fill(pattern) => body.pattern = pattern,
                    Statement::Data(size, value) => {
                        let value = self.round.evaluate(self.layout, value);
                        self.append(&mut body, Chunk::new(Content::Data(value), (*size).into()));
                    }
                    statement => {
                        let before = self.round.dot;
                        self.round.run(self.layout, statement);
                        self.pad(&mut body, before);
                    }
                },
                Step::Output(_) => {}
            }
        }
        inputs.iter().for_each(|&chunk| self.append(&mut body, chunk));
        body.chunks
    }

    fn append(&mut self, body: &mut Body<'a>, chunk: Chunk) {
        let before = self.round.dot;
        self.round.dot = align(before, chunk.alignment.into()).max(before);
        self.pad(body, before);
        body.chunks.push(Chunk { offset: self.round.dot - body.start, ..chunk });
        self.round.dot = self.round.dot.saturating_add(chunk.size);
    }

    /// Fills the gap between `from` and the location counter, if the script has a pattern for that.
    fn pad(&mut self, body: &mut Body<'a>, from: u64) {
        match self.round.dot - from {
            _ if body.pattern.is_empty() => {}
            0 => {}
            size @ ..=MAX_ALIGNMENT => {
                let fill = Chunk::new(Content::Fill(self.layout.fills.len() as u32), size);
                body.chunks.push(Chunk { offset: from - body.start, ..fill });
                self.layout.fills.push(body.pattern);
            }
            size => self.round.complain(format!("a gap of {size:#x} bytes is too large to fill")),
        }
    }
}

type Addresses = (u64, u64, Option<(usize, Option<usize>)>);

struct Body<'a> {
    chunks: Vec<Chunk>,
    start: u64,
    pattern: &'a [u8],
}

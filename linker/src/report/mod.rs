//! What a link can tell about itself. Everything is plain data first; the text is drawn from that.

mod explanation;
mod map;
mod narration;
mod reasons;

pub use self::explanation::{Explanation, Relocation, Step, StepKind, Term};
pub use self::map::{Map, MapPart, MapSection};
pub use self::reasons::{Extraction, Reference};
use crate::eh_frame::Frames;
use crate::input::section::Family;
use crate::layout::Layout;
use crate::name::printable;
use crate::program::{PerSection, Program, SectionId};
use crate::script::claims::Claims;
use crate::workers::Workers;

/// The answers to a link's [`Questions`](crate::Questions). A link that fails has as many as it got far enough for.
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// What was suspicious but did not stop the link, without a `warning:` prefix.
    pub warnings: Vec<String>,
    /// The story of the link.
    pub explanation: Option<Explanation>,
    /// Where everything went.
    pub map: Option<Map>,
    /// The archive members that were taken, in order.
    pub extractions: Option<Vec<Extraction>>,
    /// The answers to the other questions, as lines of text.
    pub lines: Vec<String>,
}

impl Report {
    pub(crate) fn note_resolution(&mut self, program: &Program) {
        let questions = &program.options.questions;
        self.explanation = questions.explain.as_ref().map(|focus| Explanation::of_resolution(program, focus));
        if questions.why_extract || questions.map {
            self.extractions = Some(reasons::extractions(program));
        }
        if questions.trace {
            let objects = program.objects.iter().map(|object| object.file.origin);
            self.lines.extend(objects.chain(program.libraries.iter().map(|it| it.origin)).map(|it| it.to_string()));
        }
        self.lines.extend(questions.traced_symbols.iter().flat_map(|name| reasons::mentions(program, name)));
    }

    pub(crate) fn note_collection(
        &mut self,
        program: &Program,
        live: &PerSection<bool>,
        (frames, claims): (&Frames, &Claims),
        workers: &Workers,
    ) {
        let questions = &program.options.questions;
        if questions.collected {
            let removed = program.section_ids().filter(|&id| !live[id] && program[id].family != Family::Unused);
            let removed = removed.filter(|&id| program[id].size > 0);
            self.lines.extend(removed.map(|id| format!("removing unused section {}", describe(program, id))));
        }
        if !questions.why_live.is_empty() {
            self.lines.extend(reasons::why_live(program, (frames, claims), workers));
        }
    }

    pub(crate) fn note_layout(&mut self, layout: &Layout) {
        let program = layout.contents.program;
        let questions = &program.options.questions;
        for &(copy, original) in layout.contents.folded.iter().filter(|_| questions.folded) {
            self.lines.push(format!(
                "folding section {} into {}",
                describe(program, copy),
                describe(program, original)
            ));
        }
        self.map = questions.map.then(|| Map::of(layout));
        if let Some((explanation, focus)) = self.explanation.as_mut().zip(questions.explain.as_ref()) {
            explanation.add_layout(layout, focus);
        }
    }
}

fn describe(program: &Program, id: SectionId) -> String {
    format!("{} of {}", printable(program.section_name(id)), program.section_origin(id))
}

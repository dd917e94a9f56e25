//! `mini64 map` and `mini64 stack`.

use clap::Args;
use mini64::inspect::text::{Line, Order, Tone, grouped};
use mini64::inspect::{Place, Session};
use serde_json::{Value, json};

use super::streams::{Output, Streams};
use super::{Subject, style};
use crate::cli::{Failure, host};

const MAP_EXAMPLES: &str = "\
Examples:
  mini64 map programs/address-space/regions.o
  mini64 map --at regions.c:12 --flip programs/address-space/regions.o
  mini64 map --at '#100000' --json ./program input.txt";

const STACK_EXAMPLES: &str = "\
Examples:
  mini64 stack --at func2 programs/frames/frames.o
  mini64 stack programs/soft-modularity/main.o programs/soft-modularity/faulty.o -- null";

#[derive(Args)]
struct PictureOptions {
    /// Stop at a function, FILE:LINE, an address, or #N for instruction N [default: the crash if there is one, else main]
    #[arg(long, value_name = "WHERE")]
    at: Option<Place>,

    /// Write JSON instead of a picture
    #[arg(long)]
    json: bool,

    /// Draw low addresses at the top
    #[arg(long)]
    flip: bool,
}

#[derive(Args)]
#[command(after_help = MAP_EXAMPLES)]
pub struct MapArguments {
    #[command(flatten)]
    picture: PictureOptions,

    /// Show each part of the C library, and every symbol and heap block
    #[arg(long)]
    all: bool,

    #[command(flatten)]
    subject: Subject,
}

#[derive(Args)]
#[command(after_help = STACK_EXAMPLES)]
pub struct StackArguments {
    #[command(flatten)]
    picture: PictureOptions,

    /// Draw this thread's stack instead of the one that stopped
    #[arg(long, value_name = "ID")]
    thread: Option<i32>,

    #[command(flatten)]
    subject: Subject,
}

pub fn map(MapArguments { picture, all, subject }: &MapArguments) -> Result<u8, Failure> {
    picture.show(subject, |session, _| {
        let map = session.map();
        Ok((json!(map), map.draw(picture.order(), *all)))
    })
}

pub fn stack(StackArguments { picture, thread, subject }: &StackArguments) -> Result<u8, Failure> {
    picture.show(subject, |session, stopped| {
        let stack = session.stack(thread.unwrap_or(stopped))?;
        Ok((json!(stack), stack.draw(picture.order(), false)))
    })
}

impl PictureOptions {
    fn order(&self) -> Order {
        if self.flip { Order::LowFirst } else { Order::HighFirst }
    }

    fn show(
        &self,
        subject: &Subject,
        draw: impl Fn(&mut Session, i32) -> Result<(Value, Vec<Line>), Failure>,
    ) -> Result<u8, Failure> {
        let host = Streams { host: host::native().forward_signals(), input: None, output: Output::ToStderr };
        let mut session = subject.open_hermetic(&subject.guest()?, host)?;
        let shown = self.show_in(&mut session, draw);
        subject.close(session).and(shown).map(|()| 0)
    }

    fn show_in(
        &self,
        session: &mut Session,
        draw: impl Fn(&mut Session, i32) -> Result<(Value, Vec<Line>), Failure>,
    ) -> Result<(), Failure> {
        let thread = match &self.at {
            Some(place) => session.run_to(place)?,
            None => session.run_to_crash_or_main()?,
        };
        let (mut data, picture) = draw(session, thread)?;
        let (instructions, ending) = (session.history.now(), session.describe_ending());
        if self.json {
            (data["version"], data["instructions"], data["ending"]) =
                (json!(crate::cli::stats::FORMAT_VERSION), json!(instructions), json!(ending));
            return Ok(style::print_json(&data)?);
        }
        let scene = session.scene();
        let site = &scene.program.sites(scene.registers(thread).rip)[0];
        let heading = Line::new(Tone::Heading, format_args!("In {site}"))
            .with(Tone::Plain, format_args!(", after {} instructions", grouped(instructions)));
        let ending = ending.map(|ending| Line::new(Tone::Warning, ending));
        Ok(style::print([heading].into_iter().chain(ending).chain([Line::default()]).chain(picture))?)
    }
}

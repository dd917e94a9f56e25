//! A comparison as a web page that needs no other file, and has no script.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use mini64::cpu::PAGE_SIZE;
use mini64::inspect::cost::Counts;
use mini64::inspect::text::{counted, grouped};

use super::compare::{Comparison, Entry};
use super::table::Table;

const STYLE: &str = include_str!("page.css");
/// How many colours the style sheet has.
const COLOURS: usize = 6;

pub fn render(comparison: &Comparison, most_functions: usize) -> String {
    let names = Vec::from_iter(comparison.entries.iter().map(|entry| &*entry.build.name));
    let differing = comparison.rows().into_iter().filter(|(_, values)| values.iter().any(|value| *value != values[0]));
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            meta charset="utf-8";
            meta name="viewport" content="width=device-width, initial-scale=1";
            title { "mini64 compare: " (names.join(", ")) }
            style { (PreEscaped(STYLE)) }
            h1 { (counted(names.len() as u64, "build")) " compared" }
            @for disagreement in &comparison.disagreements { p.warning { "The outputs differ: " (disagreement) } }
            @if comparison.disagreements.is_empty() { p { "Their outputs agree. Lower is better throughout." } }
            h2 { "Figures that differ" }
            div.charts { @for (figure, values) in differing { (chart(figure, &names, &values)) } }
            h2 { "Which pages of code ran" }
            p { "Each square is 4 KiB of the executable's code. The stronger its colour, the more of its bytes ran." }
            @for (index, entry) in comparison.entries.iter().enumerate() { (pages(index, entry)) }
            h2 { "Functions that explain the difference" }
            (table(&comparison.functions(most_functions)))
            h2 { "All figures" }
            (table(&comparison.figures()))
            p.note { "cycles = " (Counts::formula()) }
        }
    };
    page.into_string()
}

fn chart(figure: &str, names: &[&str], values: &[u64]) -> Markup {
    let most = values.iter().copied().max().unwrap_or(0).max(1);
    html! {
        figure {
            figcaption { (figure) }
            @for (index, (name, value)) in names.iter().zip(values).enumerate() {
                div.bar.{ "colour" (index % COLOURS) } style={ "--share: " (100.0 * *value as f32 / most as f32) "%" } {
                    span { (name) } span { (grouped(*value)) }
                }
            }
        }
    }
}

fn pages(index: usize, entry: &Entry) -> Markup {
    let pages = &entry.measured.profile.pages;
    let used = pages.iter().filter(|&&bytes| bytes > 0).count();
    html! {
        h3 { (entry.build.name) ": " (used) " of " (counted(pages.len() as u64, "page")) }
        div.pages.{ "colour" (index % COLOURS) } {
            @for bytes in pages {
                @if *bytes == 0 { i {} } @else { b title=(counted(*bytes, "byte")) style={ "opacity: " (35 + 65 * bytes / PAGE_SIZE) "%" } {} }
            }
        }
    }
}

fn table(Table(rows): &Table) -> Markup {
    html! {
        div.scrolls { table {
            tr { @for heading in &rows[0] { th { (heading) } } }
            @for row in &rows[1..] { tr { @for cell in row { td { (cell) } } } }
        } }
    }
}

//! Arranges the panes of the debugger's screen.

use anstyle::{Color as AnsiChoice, Effects};
use mini64::inspect::text::{Line, Tone, grouped};
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length, Percentage};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Color, Modifier, Style, Stylize};
use ratatui::text::Span;
use ratatui::widgets::{Block, Borders, Paragraph};

use super::panes::Pane;
use super::{Contents, Mode, PROMPT};
use crate::cli::inspect::style;

/// From this size on, all panes are shown at once.
const LARGE: (u16, u16) = (110, 36);

pub fn draw(frame: &mut Frame, contents: &mut Contents) {
    let area = frame.area();
    let is_large = area.width >= LARGE.0 && area.height >= LARGE.1;
    // A long answer covers the panes until the next command.
    let answer =
        wrap(&contents.console[contents.console.len().saturating_sub(contents.answer_length + 1)..], area.width).len();
    let wanted = if contents.scrolled > 0 { usize::MAX } else { answer + 1 };
    let console_height = wanted.clamp(if is_large { 7 } else { 5 }, usize::from(area.height.max(10) - 3)) as u16;
    let [title, panes, console, prompt, help] =
        Layout::vertical([Length(1), Fill(1), Length(console_height), Length(1), Length(1)]).areas(area);

    let [left, right] = Layout::horizontal([Percentage(if is_large { 45 } else { 50 }), Fill(1)]).areas(panes);
    let shown = if is_large {
        let [source, code, output] = Layout::vertical([Fill(3), Fill(2), Length(6)]).areas(left);
        let [frames, registers, memory] = Layout::vertical([Fill(1), Length(10), Length(6)]).areas(right);
        vec![
            (Pane::Source, source),
            (Pane::Code, code),
            (Pane::Output, output),
            (Pane::Frames, frames),
            (Pane::Registers, registers),
            (Pane::Memory, memory),
        ]
    } else {
        let [source, code] = Layout::vertical([Fill(3), Fill(2)]).areas(left);
        vec![
            (Pane::Source, source),
            (Pane::Code, code),
            (if contents.mode == Mode::GuestInput { Pane::Output } else { contents.chosen }, right),
        ]
    };
    for (pane, area) in shown {
        draw_pane(frame, contents, pane, area, !is_large && Pane::CHOICES.contains(&pane));
    }
    draw_title(frame, contents, title);
    draw_console(frame, contents, console);

    let (label, keys) = match contents.mode {
        Mode::Command => (PROMPT, "step next finish continue  rs rn rf rc: backwards  Tab: panes  help  quit"),
        Mode::Running => ("Running... ", "Ctrl-C stops the program"),
        Mode::GuestInput => ("The program reads: ", "Type a line for the program. Ctrl-D ends its input."),
    };
    let typed = styled(&Line::new(Tone::Heading, label).with(Tone::Plain, &contents.typed));
    let overhang = (typed.width() as u16).saturating_sub(prompt.width.saturating_sub(1));
    frame.set_cursor_position((prompt.x + typed.width() as u16 - overhang, prompt.y));
    frame.render_widget(Paragraph::new(typed).scroll((0, overhang)), prompt);
    frame.render_widget(Paragraph::new(keys).reversed(), help);
}

fn draw_title(frame: &mut Frame, contents: &Contents, area: Rect) {
    let Some(view) = &contents.view else { return };
    let place = view.source.as_ref().map(|line| format!(" at {line}")).unwrap_or_default();
    let state = view.ending.clone().unwrap_or_else(|| format!("{}{place}", view.function));
    let text = Line::plain(format_args!(" {}  #{}  {state}", contents.program, grouped(view.instructions)));
    frame.render_widget(Paragraph::new(styled(&text)).reversed(), area);
}

fn draw_pane(frame: &mut Frame, contents: &Contents, pane: Pane, area: Rect, takes_turns: bool) {
    let names = if takes_turns { &Pane::CHOICES[..] } else { &[pane] };
    let title = names.iter().fold(Line::plain(" "), |title, &each| {
        title.with(if each == pane { Tone::Heading } else { Tone::Dim }, format_args!("{} ", each.name()))
    });
    let borders = if area.x == 0 { Borders::TOP } else { Borders::TOP | Borders::LEFT };
    let block = Block::new().borders(borders).border_style(Style::new().dim()).title(styled(&title).not_dim());
    let (width, height) = (usize::from(block.inner(area).width), usize::from(block.inner(area).height));
    let (lines, focus) =
        contents.view.as_ref().map(|view| pane.lines(contents, view, width, height)).unwrap_or_default();
    let first = focus.saturating_sub(height / 2).min(lines.len().saturating_sub(height));
    frame.render_widget(
        Paragraph::new(Vec::from_iter(lines[first..].iter().take(height).map(styled))).block(block),
        area,
    );
}

fn draw_console(frame: &mut Frame, contents: &mut Contents, area: Rect) {
    let height = usize::from(area.height.saturating_sub(1));
    let recent = &contents.console[contents.console.len().saturating_sub(contents.scrolled + height)..];
    let lines = wrap(recent, area.width);
    contents.scrolled = contents.scrolled.min(lines.len().saturating_sub(height));
    let first = lines.len().saturating_sub(contents.scrolled + height);
    let hint = if contents.answer_length > height || contents.scrolled > 0 {
        " PgUp and PgDn scroll; Esc shows the panes "
    } else {
        ""
    };
    let block = Block::new().borders(Borders::TOP).border_style(Style::new().dim()).title(hint);
    frame.render_widget(Paragraph::new(Vec::from_iter(lines[first..].iter().map(styled))).block(block), area);
}

/// Breaks lines at the edge of the screen, as a terminal would.
fn wrap(lines: &[Line], width: u16) -> Vec<Line> {
    let rows = lines.iter().flat_map(|line| {
        let cells = Vec::from_iter(
            line.spans().iter().flat_map(|(tone, text)| text.chars().map(|character| (*tone, character))),
        );
        Vec::from_iter(
            cells
                .chunks(width.max(1).into())
                .map(|row| row.iter().fold(Line::default(), |line, (tone, character)| line.with(*tone, character))),
        )
    });
    rows.collect()
}

fn styled(line: &Line) -> ratatui::text::Line<'static> {
    const EFFECTS: [(Effects, Modifier); 3] =
        [(Effects::BOLD, Modifier::BOLD), (Effects::DIMMED, Modifier::DIM), (Effects::INVERT, Modifier::REVERSED)];
    let spans = line.spans().iter().map(|(tone, text)| {
        let wanted = style::of(*tone);
        let modifiers =
            EFFECTS.iter().filter(|(effect, _)| wanted.get_effects().contains(*effect)).map(|(_, modifier)| *modifier);
        let colour = if let Some(AnsiChoice::Ansi(colour)) = wanted.get_fg_color() {
            Color::Indexed(colour as u8)
        } else {
            Color::Reset
        };
        Span::styled(text.clone(), modifiers.fold(Style::new().fg(colour), Style::add_modifier))
    });
    spans.collect()
}

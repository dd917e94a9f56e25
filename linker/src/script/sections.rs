//! Reads the inside of `SECTIONS`.

use super::commands::constant;
use super::expression::Expr;
use super::scanner::Scanner;
use super::{Order, Output, Parser, Rule, Statement, Step, Text};
use crate::input::section::checked_alignment;
use crate::options::parse_hex_bytes;

const DISCARD: &[u8] = b"/DISCARD/";

impl Parser<'_> {
    pub(super) fn within_sections(&mut self) -> Result<(), String> {
        if self.common(|parser, step| parser.script.steps.push(step))? {
            return Ok(());
        }
        let mut output = heading(&mut self.text)?;
        self.block(|parser| parser.within_output(&mut output))?;
        ending(&mut self.text, &mut output)?;
        if output.name != DISCARD {
            self.script.steps.push(Step::Output(self.script.outputs.len()));
            self.script.outputs.push(output);
        }
        Ok(())
    }

    fn within_output(&mut self, output: &mut Output) -> Result<(), String> {
        let add = |parser: &mut Self, step| {
            if let Some(Statement::Assign(assignment)) = parser.script.statements.last_mut() {
                assignment.is_in_section = true;
            }
            output.body.push(step);
        };
        // CONSTRUCTORS matters only to formats older than ELF.
        if self.common(add)? || self.text.eat_keyword("CONSTRUCTORS") || self.text.eat("SORT(CONSTRUCTORS)") {
            return Ok(());
        }
        let text = &mut self.text;
        let sizes = [("BYTE", 1), ("SHORT", 2), ("LONG", 4), ("QUAD", 8), ("SQUAD", 8)];
        let step = if let Some((_, size)) = sizes.into_iter().find(|(keyword, _)| text.eat_keyword(keyword)) {
            self.script.add_statement(Statement::Data(size, text.bracketed(Expr::parse)?))
        } else if text.eat_keyword("FILL") {
            self.script.add_statement(Statement::Fill(text.bracketed(fill)?))
        } else {
            let keeps = text.eat_keyword("KEEP");
            let rule = if keeps { text.bracketed(rule)? } else { rule(text)? };
            self.script.rules.push(Rule { keeps, discards: output.name == DISCARD, ..rule });
            Step::Rule(self.script.rules.len() - 1)
        };
        output.body.push(step);
        Ok(())
    }
}

/// What comes before an output section's `{`.
fn heading(text: &mut Scanner) -> Result<Output, String> {
    let mut output = Output { name: text.label()?, ..Output::default() };
    if output.name == b"OVERLAY" {
        return Err("OVERLAY is not supported".into());
    }
    while !text.eat(":") {
        let start = text.position;
        if text.eat("(") && text.eat_keyword("NOLOAD") && text.eat(")") {
            output.is_uninitialised = true;
            continue;
        }
        text.position = start;
        if output.address.is_some() || text.is_at("{") {
            return Err(text.expected("`:'"));
        }
        output.address = Some(Expr::parse(text)?);
    }
    while !text.is_at("{") {
        if text.eat_keyword("AT") {
            output.load_address = Some(text.bracketed(Expr::parse)?);
        } else if text.eat_keyword("ALIGN") || text.eat_keyword("BLOCK") {
            output.alignment = Some(text.bracketed(Expr::parse)?);
        } else if text.eat_keyword("SUBALIGN") {
            let alignment = checked_alignment(text.bracketed(constant)?.into());
            output.input_alignment = Some(alignment.map_err(|_| "SUBALIGN needs a power of two")?);
        } else if !(text.eat_keyword("ONLY_IF_RO") || text.eat_keyword("ONLY_IF_RW")) {
            return Err(text.expected("`{'"));
        }
    }
    Ok(output)
}

/// What comes after an output section's `}`.
fn ending(text: &mut Scanner, output: &mut Output) -> Result<(), String> {
    loop {
        if text.eat(">") {
            output.region = Some(text.label()?);
        } else if text.eat_keyword("AT") {
            text.expect(">")?;
            output.load_region = Some(text.label()?);
        } else if text.eat(":") {
            output.headers.push(text.label()?);
        } else if text.eat("=") {
            output.fill = fill(text)?;
        } else {
            return Ok(());
        }
    }
}

/// A plain hexadecimal number gives as many bytes as it is written with. Anything else gives four.
fn fill(text: &mut Scanner) -> Result<Vec<u8>, String> {
    let start = text.position;
    if let Some(bytes) = text.symbol().ok().and_then(|word| parse_hex_bytes(&word)) {
        return Ok(bytes);
    }
    text.position = start;
    Ok(constant(text)?.to_be_bytes().into())
}

fn rule(text: &mut Scanner) -> Result<Rule, String> {
    let mut rule = Rule { excluded_files: exclusions(text)?, ..Rule::default() };
    if order(text).is_some() {
        return Err("sorting by file name is not supported".into());
    }
    rule.file = text.word()?;
    if text.eat("(") {
        section_patterns(text, &mut rule)?
    } else {
        rule.sections.push((b"*".into(), Vec::new()))
    }
    Ok(rule)
}

/// The patterns up to the matching `)`.
fn section_patterns(text: &mut Scanner, rule: &mut Rule) -> Result<(), String> {
    let mut depth = 1;
    while depth > 0 {
        if !text.continues(")")? {
            depth -= 1;
        } else if let Some(order) = order(text) {
            text.expect("(")?;
            depth += 1;
            rule.order = if rule.order == Order::AsGiven { order } else { rule.order };
        } else {
            let excluded_files = exclusions(text)?;
            rule.sections.push((text.word()?, excluded_files));
        }
    }
    Ok(())
}

fn exclusions(text: &mut Scanner) -> Result<Vec<Text>, String> {
    if text.eat_keyword("EXCLUDE_FILE") { text.words() } else { Ok(Vec::new()) }
}

fn order(text: &mut Scanner) -> Option<Order> {
    let orders = [
        ("SORT", Order::Name),
        ("SORT_BY_NAME", Order::Name),
        ("SORT_BY_ALIGNMENT", Order::Alignment),
        ("SORT_BY_INIT_PRIORITY", Order::Priority),
        ("SORT_NONE", Order::AsGiven),
    ];
    orders.into_iter().find(|(keyword, _)| text.eat_keyword(keyword)).map(|(_, order)| order)
}

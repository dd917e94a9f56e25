//! Holds a run's figures against those that `bench --json` wrote earlier.

use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Result, anyhow, ensure};
use mini64::inspect::cost::{MODEL_VERSION, Profile};
use mini64::inspect::text::grouped;
use mini64::kernel::BEHAVIOUR_VERSION;
use serde_json::Value;

use super::change;
use crate::cli::stats::FORMAT_VERSION;
use crate::cli::{read_text, say};

/// How much a figure may grow.
#[derive(Clone)]
pub struct Limit {
    figure: String,
    amount: f64,
    is_percent: bool,
}

impl FromStr for Limit {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Limit> {
        let (figure, amount) = text
            .split_once('=')
            .context("expected a figure and how much it may grow, such as loads=1% or plt_calls=0")?;
        ensure!(
            Profile::figure_names().any(|name| name == figure),
            "the figures are {}",
            Vec::from_iter(Profile::figure_names()).join(", ")
        );
        let number = amount.trim_end_matches('%').parse().ok().filter(|number: &f64| *number >= 0.0);
        Ok(Limit {
            figure: figure.into(),
            amount: number.context("expected a number or a percentage")?,
            is_percent: amount.ends_with('%'),
        })
    }
}

pub struct Baseline(Value);

impl Baseline {
    pub fn read(path: &Path, limits: &[Limit]) -> Result<Baseline> {
        let parse = |text: &str| {
            let baseline = Baseline(serde_json::from_str(text)?);
            ensure!(baseline.get("loads").is_some(), "it is not what `mini64 bench --json` writes");
            ensure!(baseline.get("version") == Some(FORMAT_VERSION.into()), "it comes from a later version of mini64");
            let missing = limits.iter().find(|limit| baseline.get(&limit.figure).is_none());
            missing.map_or(Ok(baseline), |limit| Err(anyhow!("it has no number for {}", limit.figure)))
        };
        let baseline =
            parse(&read_text(path)?).with_context(|| format!("cannot use {} as a baseline", path.display()))?;
        for (name, version) in [("behaviour", BEHAVIOUR_VERSION), ("model", MODEL_VERSION)] {
            if baseline.get(name) != Some(version.into()) {
                say(format_args!(
                    "warning: the baseline is for another version of mini64's {name}, which alone can change the figures"
                ));
            }
        }
        Ok(baseline)
    }

    pub fn get(&self, figure: &str) -> Option<u64> {
        self.0.get(figure)?.as_u64()
    }

    /// A sentence for each limit that is exceeded.
    pub fn regressions(&self, profile: &Profile, limits: &[Limit]) -> Vec<String> {
        let exceeded = limits.iter().filter_map(|Limit { figure, amount, is_percent }| {
            let (before, (_, after, _)) =
                (self.get(figure)?, profile.figures().into_iter().find(|(name, ..)| name == figure)?);
            let (growth, unit) = (after.saturating_sub(before) as f64, if *is_percent { "%" } else { "" });
            let is_over = if *is_percent { 100.0 * growth > amount * before as f64 } else { growth > *amount };
            is_over.then(|| {
                format!(
                    "{figure} went from {} to {} ({}), and the limit is {amount}{unit}",
                    grouped(before),
                    grouped(after),
                    change(before, after)
                )
            })
        });
        exceeded.collect()
    }
}

//! Finds the functions that explain why several builds of a program differ.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Profile;

/// One function's figure in each build.
#[derive(Serialize)]
pub struct Difference {
    /// The function. If some build has folded it with others, they are all counted under one name.
    pub name: String,
    /// In the order of the builds.
    pub values: Vec<u64>,
}

/// The functions whose figure called `figure` is not the same in all `profiles`, those that differ most first.
pub fn differences(profiles: &[&Profile], figure: &str) -> Vec<Difference> {
    // Each name leads to an earlier one for the same code, and so to the first of them.
    let mut earlier = BTreeMap::<&str, &str>::new();
    for part in profiles.iter().flat_map(|profile| &profile.functions) {
        for alias in &part.aliases {
            let (a, b) = (first(&earlier, &part.name), first(&earlier, alias));
            earlier.extend(Some((b, a)).filter(|_| a != b));
        }
    }
    let mut values = BTreeMap::<&str, Vec<u64>>::new();
    for (index, profile) in profiles.iter().enumerate() {
        for part in &profile.functions {
            let name = first(&earlier, &part.name);
            values.entry(name).or_insert_with(|| vec![0; profiles.len()])[index] +=
                part.counts.get(figure).unwrap_or(0);
        }
    }
    let spread = |values: &[u64]| values.iter().max().zip(values.iter().min()).map_or(0, |(most, least)| most - least);
    let mut all = Vec::from_iter(
        values
            .into_iter()
            .filter(|(_, values)| spread(values) > 0)
            .map(|(name, values)| Difference { name: name.into(), values }),
    );
    all.sort_by_key(|difference| std::cmp::Reverse(spread(&difference.values)));
    all
}

fn first<'a>(earlier: &BTreeMap<&str, &'a str>, name: &'a str) -> &'a str {
    std::iter::successors(Some(name), |name| earlier.get(name).copied()).last().unwrap_or(name)
}

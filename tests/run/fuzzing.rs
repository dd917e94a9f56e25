//! The fuzz targets, on damaged copies of their seeds.

use mini64_fuzz::{Random, TARGETS, seeds};

#[test]
fn no_target_fails_on_damaged_seeds() {
    let rounds = std::env::var("MINI64_MUTATIONS").map_or(300, |rounds| rounds.parse().unwrap());
    for (name, target) in TARGETS {
        let (seeds, mut random) = (seeds(name), Random::new(1));
        assert!(seeds.iter().any(|seed| target(seed)), "{name} accepts none of its seeds");
        for round in 0..rounds {
            let mut input = seeds[round % seeds.len()].clone();
            (0..=random.below(3)).for_each(|_| random.damage(&mut input));
            assert!(std::panic::catch_unwind(|| target(&input)).is_ok(), "{name} fails on {input:02x?}");
        }
    }
}

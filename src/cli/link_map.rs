//! Which input each part of an executable came from, according to a linker's map.

use std::ops::Range;

use mini64::inspect::Origin;
use mini64::linker::Map;

pub type Origins = Vec<(Range<u64>, Origin)>;

pub fn origins(map: &Map) -> Origins {
    map.loaded_parts().map(|part| Origin::of_range(part.address, part.size, &part.file)).collect()
}

/// Understands the maps of GNU ld, mini64-ld, lld and mold.
pub fn parse(text: &str) -> Origins {
    Map::parse(text).map_or_else(|| parse_columns(text), |map| origins(&map))
}

/// lld has the address, load address, size and alignment before `input:(section)`. mold has no load address.
fn parse_columns(text: &str) -> Origins {
    let hexadecimal = |word: &str| u64::from_str_radix(word.trim_start_matches("0x"), 16).ok();
    let mut highest = 0;
    let parts = text.lines().filter_map(|line| {
        let (address, size, input) = match &Vec::from_iter(line.rsplit_once(":(")?.0.split_whitespace())[..] {
            [address, size, _, input @ ..] if address.starts_with("0x") => {
                (hexadecimal(address)?, size.parse().ok()?, input.join(" "))
            }
            [address, _, size, _, input @ ..] => (hexadecimal(address)?, hexadecimal(size)?, input.join(" ")),
            _ => return None,
        };
        // What is not loaded comes last, with addresses of its own from 0 on.
        highest = address.max(highest);
        (address == highest).then(|| Origin::of_range(address, size, &input))
    });
    parts.collect()
}

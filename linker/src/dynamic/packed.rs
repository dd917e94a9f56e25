//! `.relr.dyn`: relative relocations in a fortieth of the room.
//!
//! The pointer already holds its unrelocated value, so only its address is needed. An even word is such an address, and
//! each odd word after it is a bitmap of which of the next 63 words are pointers too.

use crate::program::Program;
use crate::tables::{DynamicRelocation, Site};

#[derive(Clone, Copy)]
pub enum Packed {
    Address(Site),
    Bitmap(u64),
}

/// Takes out of `relative` what can be packed. A run never spans two sections, so that the size of the result does not
/// depend on the layout, which depends on it.
pub fn pack(program: &Program, relative: &mut Vec<DynamicRelocation>) -> Vec<Packed> {
    let word_of = |site| match site {
        Site::Section(id, offset) if program[id].alignment >= 8 && offset % 8 == 0 && program[id].is_writable() => {
            Some((Some(id), offset / 8))
        }
        Site::Got(number) => Some((None, number)),
        _ => None,
    };
    let packable = relative.extract_if(.., |relocation| word_of(relocation.site).is_some());
    let mut sites: Vec<_> = packable.filter_map(|it| Some((word_of(it.site)?, it.site))).collect();
    sites.sort_by_key(|&(word, _)| word);
    sites.dedup_by_key(|&mut (word, _)| word);

    let mut packed = Vec::new();
    let mut rest = &sites[..];
    while let Some(&((section, first), site)) = rest.split_off_first() {
        packed.push(Packed::Address(site));
        for base in (first + 1..).step_by(63) {
            let near = rest.iter().take_while(|&&((other, word), _)| other == section && word - base < 63).count();
            let Some(near @ [_, ..]) = rest.split_off(..near) else { break };
            packed.push(Packed::Bitmap(near.iter().fold(1, |bits, &((_, word), _)| bits | 2 << (word - base))));
        }
    }
    packed
}

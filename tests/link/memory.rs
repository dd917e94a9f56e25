//! Linking in memory, which needs no tools and so is tested on every host.

use std::{env, fs, panic};

use mini64_linker::{BuildId, Error, Input, Options, OutputKind, RUNTIME, is_linkable, link, link_with_runtime};
use object::{Object, ObjectSymbol};

fn read(name: &str) -> Vec<u8> {
    fs::read(format!("{}/programs/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn inputs(files: &[Vec<u8>]) -> Vec<Input<'_>> {
    files.iter().map(|bytes| Input { name: "input", bytes }).collect()
}

#[test]
fn the_runtime_is_added_only_if_nothing_defines_start() {
    let files = [read("square/m.o"), read("square/sqr.o")];
    let linked = link_with_runtime(&inputs(&files)).unwrap();
    assert_eq!(linked.warnings, [""; 0]);
    let executable = object::File::parse(&*linked.elf).unwrap();
    assert_eq!(executable.entry(), executable.symbol_by_name("_start").unwrap().address());
    assert!(executable.symbol_by_name("printf").is_some() && executable.symbol_by_name("malloc").is_none());
    assert!(is_linkable(&files[0]) && is_linkable(RUNTIME[1].bytes) && !is_linkable(&linked.elf) && !is_linkable(b""));

    let with_own_start = [inputs(&files), vec![RUNTIME[0]]].concat();
    assert!(link_with_runtime(&with_own_start).unwrap_err().to_string().contains("undefined reference to `printf'"));
}

#[test]
fn errors_and_warnings_are_values() {
    let Err(Error::Undefined { symbol, location, .. }) = link_with_runtime(&inputs(&[read("square/m.o")])) else {
        panic!("the link should fail with one undefined symbol");
    };
    assert_eq!((&*symbol, location.function.as_deref()), ("sqr", Some("main")));
    let linked = link(&inputs(&[read("square/sqr.o")]), &Options::default()).unwrap();
    assert!(matches!(&linked.warnings[..], [warning] if warning.contains("_start")));
}

struct Xorshift(u64);

impl Xorshift {
    fn below(&mut self, limit: usize) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        (self.0 >> 16) as usize % limit
    }

    fn damage(&mut self, bytes: &mut Vec<u8>) {
        let at = self.below(bytes.len());
        let extremes = [0, 1, 8, 0x7fff_ffff, 0xffff_ffff, 1 << 46, 1 << 63, u64::MAX - 7, u64::MAX];
        match self.below(20) {
            0 => bytes.truncate(at + 1),
            1..6 => bytes[at] ^= 1 << self.below(8),
            // ELF's fields are aligned, and most hold small numbers.
            6..14 => bytes[at & !1] = self.below(48) as u8,
            _ => {
                let extreme = extremes[self.below(extremes.len())].to_le_bytes();
                bytes[at & !7..].iter_mut().zip(extreme).for_each(|(old, new)| *old = new);
            }
        }
    }
}

/// Links `files` many times, each time with some of their bytes damaged. `MINI64_MUTATIONS` sets how many times.
pub fn survives_damage(files: &[Vec<u8>], after: &[Input]) {
    let rounds = env::var("MINI64_MUTATIONS").map_or(4000, |rounds| rounds.parse().unwrap());
    let mut random = Xorshift(0x6d69_6e69_3634);
    let mut linked = 0;
    for round in 0..rounds {
        let mut files = files.to_vec();
        let victim = random.below(files.len());
        (0..=random.below(4)).for_each(|_| random.damage(&mut files[victim]));
        let options = Options {
            gc_sections: round & 1 != 0,
            kind: [OutputKind::Executable, OutputKind::Pie][usize::from(round & 6 == 0)],
            eh_frame_hdr: true,
            build_id: Some(BuildId::Hash128),
            ..Options::default()
        };
        match panic::catch_unwind(|| link(&[&inputs(&files), after].concat(), &options)) {
            Ok(Ok(_)) => linked += 1,
            Ok(Err(error)) => assert!(!error.to_string().contains(|c: char| c.is_control() && c != '\n'), "{error}"),
            Err(_) => panic!("the linker panicked in round {round}"),
        }
    }
    assert!(
        (rounds / 20..rounds * 19 / 20).contains(&linked),
        "{linked} of {rounds} linked: the damage tests too little"
    );
}

#[test]
fn damaged_objects_and_archives_never_cause_a_panic() {
    survives_damage(&[read("archive-quiz/foo.o"), read("archive-quiz/libex.a")], &RUNTIME);
}

//! Linking in memory, which needs no tools and so is tested on every host.

use std::panic::{self, AssertUnwindSafe};
use std::{env, fs};

use mini64_fuzz::{Random, link_somehow};
use mini64_linker::{
    Error, Focus, Input, Map, Options, RUNTIME, is_linkable, link, link_and_report, link_with_runtime,
};
use object::{Object, ObjectSection, ObjectSymbol};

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

/// Makes many attempts at a link that `attempt` damages. `MINI64_MUTATIONS` sets how many.
fn survives(attempt: impl Fn(usize, &mut Random) -> Result<(), String>) {
    let rounds = env::var("MINI64_MUTATIONS").map_or(4000, |rounds| rounds.parse().unwrap());
    let mut random = Random::new(0);
    let mut linked = 0;
    for round in 0..rounds {
        match panic::catch_unwind(AssertUnwindSafe(|| attempt(round, &mut random))) {
            Ok(Ok(())) => linked += 1,
            Ok(Err(_)) => {}
            Err(_) => panic!("the linker panicked in round {round}"),
        }
    }
    assert!(
        (rounds / 20..rounds * 19 / 20).contains(&linked),
        "{linked} of {rounds} linked: the damage tests too little"
    );
}

pub fn survives_damage(files: &[Vec<u8>], after: &[Input]) {
    survives(|_, random| {
        let mut files = files.to_vec();
        let victim = random.below(files.len());
        (0..=random.below(4)).for_each(|_| random.damage(&mut files[victim]));
        link_somehow(&[&inputs(&files), after].concat(), Options::default(), random)
    });
}

/// Damages a script word by word, and now and then the object too.
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub fn survives_damaged_script(text: &[u8], object: &[u8]) {
    const NUMBERS: [&str; 6] = ["0", "3", "-1", "0xfffffffffffff000", "(1 << 46)", "."];
    survives(|round, random| {
        let mut words: Vec<_> = text.split_inclusive(|byte| b" ();".contains(byte)).map(<[u8]>::to_vec).collect();
        let numbers: Vec<_> = (0..words.len()).filter(|&index| words[index][0].is_ascii_digit()).collect();
        let (at, other, number) = (random.below(words.len()), random.below(words.len()), random.below(numbers.len()));
        let mut object = object.to_vec();
        match round % 5 {
            0 => words.swap(at, other),
            1 => words[at] = words[other].clone(),
            2 => random.damage(&mut object),
            _ => {
                let word = &mut words[numbers[number]];
                word.splice(..word.len() - 1, NUMBERS[random.below(NUMBERS.len())].bytes());
            }
        }
        let mut script = mini64_linker::Script::default();
        script.add(&words.concat(), &mut |_| Err("there are no files".into()))?;
        link_somehow(&inputs(&[object]), Options { script, ..Options::default() }, random)
    });
}

#[test]
fn an_explanation_is_data() {
    let files = ["main.o", "a.o", "b.o"].map(|name| (name, read(&format!("relocation/{name}"))));
    let inputs = files.each_ref().map(|(name, bytes)| Input { name, bytes });
    let mut options = Options::with_runtime();
    (options.questions.explain, options.questions.map) = (Some(Focus::OwnFiles), true);
    let (elf, report) = link_and_report(&inputs, &options);
    let (elf, story, map) = (elf.unwrap(), report.explanation.unwrap(), report.map.unwrap());
    let main = story.steps.iter().find(|step| step.file == "main.o").unwrap();
    assert_eq!([&main.defined[..], &main.undefined], [&["main"][..], &["y", "x", "foo"]]);
    assert!(story.steps.iter().any(|step| step.is_system && step.cause.as_ref().is_some_and(|it| it.symbol == "exit")));

    let executable = object::File::parse(&*elf).unwrap();
    let text = executable.section_by_name(".text").unwrap();
    assert_eq!(story.relocations.len(), 3);
    for hole in &story.relocations {
        assert_eq!(hole.target.value, executable.symbol_by_name(&hole.symbol).unwrap().address());
        assert_eq!(hole.value, hole.target.value as i64 + hole.addend - hole.base.unwrap().value as i64);
        assert_eq!(text.data_range(hole.address, 4).unwrap().unwrap(), hole.after);
        assert_eq!(map.part_at(hole.address).unwrap().file, "main.o");
    }
    assert_eq!(Map::parse(&map.to_string()), Some(map));
}

#[test]
fn damaged_objects_and_archives_never_cause_a_panic() {
    survives_damage(&[read("archive-quiz/foo.o"), read("archive-quiz/libex.a")], &RUNTIME);
}

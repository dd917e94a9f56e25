//! The output's program properties are true of all its code.

use mini64_fuzz::Random;
use object::{Object, ObjectSection};

use super::{Scratch, assert_contains};

/// Some properties of each rule for merging.
fn generated_note(random: &mut Random) -> String {
    let mut source = String::from(".section .note.gnu.property, \"a\"; .balign 8\n");
    for kind in [1u32, 0xb000_0000, 0xb000_8001, 0xc000_0002, 0xc000_8001, 0xc000_8002, 0xc001_0001, 0xc001_0002] {
        let size = if kind == 1 { 8 } else { 4 };
        if random.below(4) > 0 {
            let value = 1 + random.below(3);
            source += &format!(".long 4, 16, 5; .string \"GNU\"; .long {kind}, {size}; .quad {value}\n");
        }
    }
    source
}

#[test]
fn generated_properties_merge_as_in_gnu_ld() {
    let scratch = Scratch::new();
    let mut random = Random::new(0);
    scratch.assemble("bare", "ret");
    scratch.run("ld -shared bare.o -o bare.so");
    let mut seen = String::new();
    for options in ["", "-r", "-shared", "bare.o", "bare.so", "-z ibt", "-z shstk bare.o", "-z x86-64-v3"] {
        for _ in 0..4 {
            ["a", "b", "c"].iter().for_each(|name| scratch.assemble(name, &generated_note(&mut random)));
            seen += &scratch.both(&format!(
                "$LD -e 0 a.o b.o c.o {options}
                readelf -n a.out; readelf -lW a.out | awk '$1 == \"GNU_PROPERTY\" {{ print $1, $5, $7, $8 }}'"
            ));
        }
    }
    assert_contains(&seen, &["IBT", "SHSTK", "stack size", "ISA needed", "ISA used", "GNU_PROPERTY "]);
}

#[test]
fn an_output_that_claims_ibt_has_stubs_to_match() {
    const ENDBR: &[u8] = b"\xf3\x0f\x1e\xfa";
    let scratch = Scratch::with_glibc();
    scratch.write("greet.c", "int puts(const char *); int greet(void) { return puts(\"hello\") < 0; }");
    scratch
        .write("main.c", "int greet(void); int main(void) { int (*volatile f)(void) = greet; return f() + greet(); }");
    let script = "gcc -fcf-protection -fPIC -c greet.c; $LD -shared greet.o -o greet.so; readelf -n greet.so
        for kind in -pie '-no-pie -fno-pie' '-z now'; do gcc $B $kind main.c ./greet.so -z ibtplt; ./a.out; done
        gcc $B -static main.c greet.o -z ibt -o static; ./static";
    assert_contains(&scratch.both(script), &["IBT, SHSTK", &"hello\n".repeat(8)]);
    for name in ["greet.so", "a.out", "static"] {
        let bytes = scratch.read(name);
        let file = object::File::parse(&*bytes).unwrap();
        let entries = |section| file.section_by_name(section).unwrap().data().unwrap().chunks(16);
        // Only direct jumps lead to the first entry of `.plt`.
        assert!(entries(".plt").skip(1).chain(entries(".plt.sec")).all(|entry| entry.starts_with(ENDBR)), "{name}");
        scratch.inspect(name);
    }
    assert_contains(&scratch.run("objdump -d greet.so"), &["<puts@plt>"]);
}

#[test]
fn objects_without_protection_can_be_reported() {
    let scratch = Scratch::new();
    scratch.assemble("bare", "ret");
    scratch.both_refuse("$LD -shared bare.o -z cet-report=error", &["bare.o: missing IBT and SHSTK properties"]);
    scratch.says(0, "mini64-ld -shared bare.o -z cet-report=warning", &["warning: bare.o: missing IBT"]);
    scratch.assemble("bad", ".section .note.gnu.property, \"a\"; .long 4, 16, 5; .string \"GNU\"; .long 1, 3, 0, 0");
    scratch.says(1, "mini64-ld -shared bad.o", &["bad.o: is corrupt: a program property has the wrong size"]);
}

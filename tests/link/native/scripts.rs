//! Linker scripts and the options that set addresses, against GNU ld.

use super::{SQUARE, SQUARE_OUTPUT, Scratch, assert_contains};

/// The address and size of each section that is loaded, and the value of each symbol.
const LAYOUT: &str =
    "objdump -h a.out | grep -B1 ALLOC | awk '/^ *[0-9]/ { print $2, $3, $4, $5 }'; nm a.out | cut -c-16,19-";

fn kernel() -> Scratch {
    let scratch = Scratch::new();
    scratch.run("cp fixtures/kernel/* .; gcc -O1 -g -fno-pie -fcommon -fdata-sections -c kernel.c");
    scratch
}

#[test]
fn a_kernel_is_laid_out_as_by_gnu_ld() {
    let scratch = kernel();
    for options in ["", "--gc-sections", "--defsym BASE=0x200000", "-n", "-z max-page-size=0x80000 --build-id"] {
        let described =
            scratch.both(&format!("$LD {options} -T kernel.ld kernel.o; {LAYOUT}; ./a.out || echo status $?"));
        assert_contains(&described, &["status 41", "stack_top"]);
        assert!(!described.contains(".unwanted") && !described.contains("never_used"), "{described}");
        scratch.run_quietly("readelf -a -W --debug-dump=info a.out >/dev/null; objcopy a.out copy");
    }
}

#[test]
fn a_script_may_be_saved_by_any_editor() {
    let scratch = kernel();
    let script = String::from_utf8(scratch.read("kernel.ld")).unwrap();
    scratch.write("windows.ld", format!("\u{feff}\n\n{}", script.trim_end()).replace('\n', "\r\n"));
    scratch.write("outer.ld", "INCLUDE windows.ld\nINPUT(kernel.o)");
    scratch.run("mini64-ld -T kernel.ld kernel.o -o expected; mini64-ld -Touter.ld; cmp expected a.out");
}

#[test]
fn a_kernel_can_run_high_and_be_loaded_low() {
    let scratch = kernel();
    scratch.run(
        "gcc -O1 -fno-pie -mcmodel=kernel -c kernel.c
        sed -n '/^ *\\.rodata/,/DISCARD/p' kernel.ld | sed 's/(NOLOAD)//' >rest.ld",
    );
    scratch.write(
        "high.ld",
        "ENTRY(boot) OFFSET = 0xffffffff80000000;
        PHDRS { code PT_LOAD FLAGS(5); rest PT_LOAD FLAGS((1 << 1) | (1 << 2)); }
        SECTIONS {
            . = OFFSET + 0x100000;
            .text : AT(ADDR(.text) - OFFSET) { text_start = .; *(.text*) text_end = .; } :code
            .padding ALIGN(CONSTANT(MAXPAGESIZE)) : { QUAD(LOADADDR(.text)) } :rest
            INCLUDE rest.ld
        }",
    );
    let segments = "readelf -lW a.out | awk '/LOAD/ { $2 = \"\"; print }'";
    let described =
        scratch.both(&format!("$LD -T high.ld kernel.o; {segments}; objdump -s -j .padding -j .text a.out"));
    assert_contains(&described, &["0xffffffff80100000 0x0000000000100000"]);
}

#[test]
fn firmware_keeps_its_data_in_rom() {
    let scratch = Scratch::new();
    scratch
        .compile("rom.s", ".globl _start\n_start: mov $image, %esi; mov $x, %edi\n.data\nx: .quad 5\n.bss\n.zero 40\n");
    let script = |length| {
        format!(
            "MEMORY {{ rom (rx) : ORIGIN = 0x8000, LENGTH = {length}
                ram (rw) : ORIGIN = ORIGIN(rom) + 1M, LENGTH = 4K }}
            SECTIONS {{
                .text : {{ *(.text) . = ALIGN(16); }} >rom =0x90
                .data : {{ *(.data) }} >ram AT>rom
                .bss : {{ *(.bss) }} >ram
                image = LOADADDR(.data); top = ORIGIN(ram) + LENGTH(ram);
            }}"
        )
    };
    scratch.write("rom.ld", script("1K"));
    scratch.both("$LD -T rom.ld rom.o; nm a.out | cut -c-16,19-; objcopy -O binary a.out copy; od -tx1 copy");
    scratch.run("mini64-ld -T rom.ld rom.o --oformat binary; cmp a.out copy");
    scratch.write("small.ld", script("20"));
    scratch.both_refuse("$LD -T small.ld rom.o", &["region rom", "overflows by 4 bytes"]);
}

#[test]
fn a_boot_sector_is_raw_bytes() {
    let scratch = Scratch::new();
    scratch
        .compile("boot.s", ".code16\n.globl _start\n_start: mov $message, %si\njmp _start\nmessage: .ascii \"hi\"\n");
    scratch.write(
        "boot.ld",
        "OUTPUT_FORMAT(binary) SECTIONS { .text 0x7c00 : { *(.text) FILL(0) . = 510; SHORT(0xaa55) } }",
    );
    assert_contains(&scratch.both("$LD -T boot.ld boot.o; wc -c <a.out; od -tx1 a.out"), &["512", "be 05 7c", "55 aa"]);
    scratch.both("$LD -Ttext 0x7c00 --oformat binary boot.o; od -tx1 a.out");
}

#[test]
fn gnu_lds_own_scripts_make_working_programs() {
    let scratch = Scratch::with_glibc();
    scratch.run("g++ -std=c++17 -c fixtures/exceptions/*.cc");
    for (kind, flags) in [("", "-static"), ("", "-no-pie"), ("-pie", "-pie")] {
        let script =
            format!("ld {kind} --verbose | sed '1,/^====/d; /^====/,$d' >own.ld; g++ -Bours {flags} -T own.ld a.o b.o");
        assert_eq!(scratch.run_quietly(&format!("{script}; ./a.out")), scratch.run("cat fixtures/exceptions/expected"));
        scratch.inspect("a.out");
        assert_contains(&scratch.run("readelf -l a.out"), &["GNU_RELRO"]);
    }
}

#[test]
fn options_place_sections() {
    let scratch = Scratch::new();
    for options in
        ["-Ttext=0x500000", "-Ttext 600000 -Tdata=0x700000 -Tbss=0x800000", "--section-start=.rodata=0x900000"]
    {
        let starts = "objdump -h a.out | awk '$4 ~ /[5-9]00000$/ { print $2, $4 }'";
        assert_contains(&scratch.both(&format!("$LD {options} {SQUARE}; {starts}; ./a.out")), &[SQUARE_OUTPUT]);
    }
    assert_eq!(scratch.both("gcc $B -static -Wl,-Ttext=0x10000000 programs/square/*.o; ./a.out"), SQUARE_OUTPUT);
    scratch.compile(
        "self.s",
        ".globl _start\n_start: incb status; mov $60, %eax; movzbl status, %edi; syscall\nstatus: .byte 6\n",
    );
    assert_eq!(scratch.both("$LD -N self.o; ./a.out || echo $?"), "7\n");
    scratch
        .both_refuse(&format!("$LD -Ttext=0x500000 -Tdata=0x500010 {SQUARE}"), &[".data at 0x500010 overlaps .text"]);
}

#[test]
fn symbols_can_be_defined_by_an_option() {
    let scratch = Scratch::with_glibc();
    scratch.write(
        "main.c",
        "#include <stdio.h>\nextern char number[], later[]; int alias(void); char bytes[9];
        int real(void) { return 3; }
        int main(void) { printf(\"%d %d %ld\\n\", alias(), later == bytes + 4, (long)number); }",
    );
    for flags in ["-static", "-fPIC -pie -ffunction-sections -Wl,--gc-sections"] {
        let definitions = "--defsym=alias=real,--defsym,later=bytes+4,--defsym=number=2K*3";
        let script = format!("gcc $B {flags} main.c -Wl,{definitions}; ./a.out");
        // GNU ld 2.40 moves the number along with a position-independent executable.
        assert_eq!(scratch.both(&format!("{script} | cut -c-3")), "3 1\n");
        assert_eq!(scratch.run("./a.out"), "3 1 6144\n");
    }
    scratch.says(1, "mini64-ld programs/square/sqr.o --defsym a=absent+1", &["`absent', which is not defined"]);
}

#[test]
fn a_bad_script_is_an_error_that_names_the_cause() {
    let scratch = Scratch::new();
    for (script, phrase) in [
        ("SECTIONS {\n.text : { *(.text)\n", "bad.ld: line 3: `}' is missing"),
        ("\nENTRY start", "line 2: expected `('"),
        ("SECTIONS { .text { } }", "expected `:'"),
        ("x = 1 / 0;", "has no value"),
        ("ASSERT(0, \"too bad\")", "too bad"),
        ("SECTIONS { .text : { *(.text) . = 1; } }", "cannot move back"),
        ("SECTIONS { .text : { *(.text) } >nowhere }", "no region called nowhere"),
        ("SECTIONS { . = end + 1; .text : { *(.text) } end = .; }", "never settle"),
        ("SECTIONS { /DISCARD/ : { *(.rodata*) } }", "left out of the program"),
        ("SECTIONS { } INSERT AFTER .text", "INSERT is not supported"),
        ("INCLUDE bad.ld", "includes itself"),
        (&format!("x = {}1;", "1 + ".repeat(300)), "more than 200 parts"),
    ] {
        scratch.write("bad.ld", script);
        scratch.says(1, &format!("mini64-ld -T bad.ld {SQUARE}"), &[phrase]);
    }
}

#[test]
fn damaged_scripts_never_cause_a_panic() {
    let scratch = kernel();
    let versions = scratch.read("fixtures/versions/library.map");
    let script = [&scratch.read("kernel.ld"), &b"VERSION {"[..], &versions, b"}"].concat();
    crate::memory::survives_damaged_script(&script, &scratch.read("kernel.o"));
}

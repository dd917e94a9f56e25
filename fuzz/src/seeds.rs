//! Good inputs for each target to start from.

use mini64_linker::{Input, Options, OutputKind, RUNTIME, link};

use crate::running::DATA_SIZE;
use crate::{example, read};

const SCRIPTS: [&str; 3] = [
    "ENTRY(_start) MEMORY { rom (rx) : ORIGIN = 0x10000, LENGTH = 1M ram (w) : ORIGIN = 0x200000, LENGTH = 1M }
     SECTIONS { .text : ALIGN(16) { KEEP(*(.init)) *(SORT(.text*)) *(.rodata*) } > rom =0x90
     .data : { start = .; *(.data*) LONG(SIZEOF(.text)) } > ram AT> rom .bss (NOLOAD) : { *(.bss* COMMON) } > ram
     /DISCARD/ : { *(.comment) } PROVIDE(end = LOADADDR(.data) + 4 * (3 << 2)); ASSERT(DEFINED(main) ? 1 : 0, \"main\") }",
    "PHDRS { code PT_LOAD FILEHDR PHDRS FLAGS(5); data PT_LOAD; } SECTIONS { . = 0x400000 + SIZEOF_HEADERS;
     .text : { *(EXCLUDE_FILE(*x.o) .text .text.*) } :code . = ALIGN(CONSTANT(MAXPAGESIZE)); .data : AT(0x800000) { *(.data) } :data }",
    "VERSION { V1 { global: main; extern \"C++\" { \"f()\"; }; local: *; }; V2 { a*; } V1; } /* a comment */
     INPUT(a.o) GROUP(-lc AS_NEEDED(-lm)) SEARCH_DIR(\"lib\") OUTPUT_FORMAT(elf64-x86-64) size = MAX(1K, ~0 % 7);",
];

const COMMANDS: [&str; 5] = [
    "break func2 if $rdi > 1\ncontinue\nbt\nfinish\nreverse-next 2\ninfo locals\nstack\nmap",
    "watch *(int *)$rsp\nc\nrc\nwho-wrote $rsp\ndelete 1\ngoto 500\ndisassemble main\nlist 3",
    "print/x ((char *)$rsp)[3] + sizeof(long) * -2\nx/4gx $rsp\nx/3i $rip\nx/s &main\np 1.5 / 0\np 'a' << 3 && !0",
    "tbreak frames.c:9\nrun\nstep 2\nup\nframe 0\ninfo registers\nuntil func2\nclear",
    "awatch $rsp\nni 3\nrsi\nrf\nthread 100\ninfo threads\nstart\nhelp",
];

const CODE: [&[u8]; 5] = [
    // A loop that calls, pushes and pops.
    b"\xb9\x09\x00\x00\x00\xe8\x05\x00\x00\x00\xff\xc9\x75\xf7\xcc\x53\x48\x03\x07\x48\x89\x44\x24\xf8\x5b\xc3",
    // SSE, AVX and the x87.
    b"\xf2\x0f\x59\xc1\x66\x0f\x58\x17\xc5\xfd\xfe\xda\x66\x0f\x2e\xc2\x77\xee\xd9\xe8\xdc\x07\xdd\x1e",
    // Strings, division, shifts, and a computed jump.
    b"\xf3\xa4\x48\x99\x48\xf7\xfd\x48\xd3\xe0\x0f\x92\xc3\x48\x8d\x15\xec\xff\xff\xff\x0f\x18\x08\xff\xe2",
    // A store into the next instruction.
    b"\xc6\x05\x01\x00\x00\x00\x07\xb0\x01\x48\x11\xd8\x48\x0f\x42\x06\x72\xee",
    // A frame whose size is not known.
    b"\x55\x48\x89\xe5\x48\x29\xcc\x48\x89\x04\x24\xa8\x01\x74\x01\x50\xff\xc0\xc9\xeb\xeb",
];

/// Each is a number, and the bytes that choose its arguments: 64 is the data's address, and 140 is 4096.
const CALLS: [&[(u16, [u8; 6])]; 5] = [
    &[(2, [64, 97, 63, 0, 0, 0]), (1, [3, 64, 140, 0, 0, 0]), (9, [0, 141, 3, 1, 3, 0]), (77, [3, 9, 0, 0, 0, 0])],
    &[
        (22, [72, 0, 0, 0, 0, 0]),
        (57, [0; 6]),
        (1, [4, 64, 8, 0, 0, 0]),
        (0, [3, 72, 8, 0, 0, 0]),
        (61, [240, 72, 0, 0, 0, 0]),
    ],
    &[
        (53, [1, 1, 0, 72, 0, 0]),
        (46, [3, 80, 0, 0, 0, 0]),
        (291, [0; 6]),
        (233, [5, 1, 4, 66, 0, 0]),
        (232, [5, 72, 1, 1, 0, 0]),
    ],
    &[
        (9, [0, 142, 3, 34, 240, 0]),
        (10, [194, 140, 1, 0, 0, 0]),
        (25, [195, 140, 143, 1, 0, 0]),
        (11, [196, 141, 0, 0, 0, 0]),
    ],
    &[
        (13, [14, 66, 0, 8, 0, 0]),
        (37, [1, 0, 0, 0, 0, 0]),
        (83, [64, 63, 0, 0, 0, 0]),
        (202, [72, 0, 0, 66, 0, 0]),
        (34, [0; 6]),
    ],
];

/// Those of the target with this name.
pub fn seeds(target: &str) -> Vec<Vec<u8>> {
    let with_choices = |files: Vec<Vec<u8>>| {
        files.into_iter().zip((0..).step_by(2)).map(|(file, choice)| [vec![choice], file].concat()).collect()
    };
    let examples = |names: &[&str]| Vec::from_iter(names.iter().map(|name| read(&format!("programs/{name}"))));
    match target {
        "objects" => {
            let mut files =
                examples(&["frames/frames-O2.o", "address-space/regions.o", "relocation/main.o", "square/m.o"]);
            let square = Input { name: "sqr.o", bytes: &read("programs/shared-library/sqr.o") };
            files.push(
                link(&[square], &Options { kind: OutputKind::Shared, ..Options::default() }).expect("it links").elf,
            );
            with_choices(files)
        }
        "archives" => with_choices(
            [examples(&["archive-quiz/libex.a", "archive-quiz/libbar.a"]), vec![RUNTIME[1].bytes.into()]].concat(),
        ),
        "scripts" => with_choices(SCRIPTS.map(Vec::from).into()),
        "response_files" => {
            let help = String::from_utf8_lossy(&read("linker/src/command/help.txt")).into_owned();
            let options = help.split([' ', ',', '\n']).filter(|word| word.starts_with('-'));
            options.map(|option| format!("a.o {option} '0x10' \"b c.o\"\r\n").into()).collect()
        }
        "executables" => {
            ["frames/frames.o", "frames/frames-O2.o", "address-space/regions.o", "crashes/smash.o"].map(example).into()
        }
        "instructions" => CODE.map(Vec::from).into(),
        "system_calls" => {
            let mut data = b"/tmp/f\0\0\x42\0\0\0\0\0\0\0\x01".to_vec();
            data.resize(DATA_SIZE, 0);
            let encode = |(number, choices): &(u16, [u8; 6])| [&number.to_le_bytes()[..], choices].concat();
            CALLS.map(|calls| data.iter().copied().chain(calls.iter().flat_map(encode)).collect()).into()
        }
        _ => COMMANDS.map(Vec::from).into(),
    }
}

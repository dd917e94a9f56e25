//! An unwinder finds the one FDE that describes an address.

use super::Scratch;

#[test]
fn an_empty_fde_does_not_hide_a_real_one() {
    let scratch = Scratch::with_glibc();
    let real = ".globl relay; relay: .cfi_startproc; push %rax; .cfi_def_cfa_offset 16; call *%rdi; pop %rax; ret
        .cfi_endproc";
    let empty = ".cfi_startproc; .cfi_endproc";
    scratch.write(
        "main.cc",
        "extern \"C\" void relay(void (*)());
        int main() { try { relay([] { throw 7; }); } catch (int thrown) { return thrown; } }",
    );
    scratch.run("g++ -c main.cc");
    for source in [format!("{empty}; {real}"), format!(".text 1; {real}; .text 0; {empty}")] {
        scratch.assemble("relay", &source);
        for link in ["main.o relay.o", "-static main.o relay.o", "main.o partial.o"] {
            let script = format!("$LD -r relay.o -o partial.o; g++ $B {link}; ./a.out || echo $?");
            assert_eq!(scratch.both(&script), "7\n");
        }
    }
}

#[test]
fn two_fdes_for_one_address_are_refused() {
    let scratch = Scratch::new();
    let fde = "1: .long 16, 1b + 4 - cie, _start - ., 1, 0";
    let cie = "cie: .long 16, 0; .byte 1; .string \"zR\"; .byte 1, 0x78, 16, 1, 0x1b, 0, 0, 0";
    let source = format!(".globl _start; _start: ret; .section .eh_frame, \"a\"; {cie}; {fde}");
    scratch.assemble("once", &source);
    scratch.assemble("twice", &format!("{source}; {fde}"));
    scratch.both("$LD --eh-frame-hdr once.o");
    scratch.both_refuse("$LD --eh-frame-hdr twice.o", &["twice.o: overlapping FDEs"]);
}

//! The debugger's screen, in a real terminal that tmux provides.

use std::time::{Duration, Instant};

use tempfile::TempDir;

use super::build;
use crate::shell;

struct Terminal(TempDir);

impl Terminal {
    fn open(folder: TempDir, columns: u32, rows: u32, command: &str) -> Terminal {
        let terminal = Terminal(folder);
        terminal.tmux(&format!(
            "-u -f /dev/null new-session -d -x {columns} -y {rows} '{command}; status=$?; stty -a | tail -n 4; echo left with $status; sleep 100'"
        ));
        terminal
    }

    fn tmux(&self, arguments: &str) -> String {
        shell(&self.0, &format!("LANG=C.UTF-8 tmux -S socket {arguments}")).succeeded()
    }

    /// Presses keys, and waits until the screen has all of `pieces`.
    #[track_caller]
    fn expect(&self, keys: &str, pieces: &[&str]) -> String {
        self.tmux(&format!("send-keys {keys}"));
        let start = Instant::now();
        loop {
            let screen = self.tmux("capture-pane -p");
            if pieces.iter().all(|piece| screen.contains(piece)) {
                return screen;
            }
            assert!(start.elapsed() < Duration::from_secs(60), "not all of {pieces:?} in:\n{screen}");
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        shell(&self.0, "tmux -S socket kill-server");
    }
}

#[test]
fn a_small_screen_takes_turns_between_panes() {
    let terminal = Terminal::open(build("walk.c", "gcc -g"), 80, 24, "mini64 debug ./guest spin");
    terminal.expect(
        "''",
        &["main at walk.c:29", "▶ 29     int numbers[]", "Frames Registers Memory Output", "rs rn rf rc: backwards"],
    );
    terminal.expect("next Enter Enter step Enter", &["square at walk.c:11", "int number", "return address"]);
    terminal.expect("Tab", &["rax", "r15", "flags"]);
    terminal.expect("'x &total' Enter", &["00 00 00 00 00 00 00 00 ........"]);
    terminal.expect("help Enter", &["PgUp and PgDn scroll", "who-wrote"]);
    terminal.expect("Escape", &["Source"]);
    terminal.expect("Tab continue Enter", &["Running...", "Ctrl-C stops"]);
    terminal.expect("C-c", &["Interrupted.", "total 14"]);
    let before_printing = terminal.expect("start Enter", &["▶ 29"]);
    assert!(!before_printing.contains("total 14"), "{before_printing}");
    terminal.expect("quit Enter", &["left with 0", "isig icanon iexten echo "]);
}

#[test]
fn a_large_screen_shows_everything_and_marks_changes() {
    let terminal = Terminal::open(build("walk.c", "gcc -g"), 160, 50, "mini64 debug ./guest");
    terminal.expect("''", &["Source", "Code", "Output", "Frames", "Registers", "Memory", "(mini64)"]);
    terminal.expect("'break 31' Enter next Enter", &["●  31", "▶ 30", "{3, 1, 2}"]);
    let reversed = "\x1b[7m";
    let coloured = terminal.tmux("capture-pane -p -e");
    assert!(
        coloured.lines().any(|line| line
            .split_once("int numbers[3]")
            .is_some_and(|(_, value)| value.contains(reversed) || value.contains(";7m"))),
        "{coloured}"
    );
    terminal.tmux("resize-window -x 20 -y 6");
    terminal.expect("rn Enter", &["(mini64)"]);
    terminal.tmux("resize-window -x 80 -y 24");
    terminal.expect("C-l", &["help  quit"]);
    terminal.expect("C-d", &["left with 0"]);
}

#[test]
fn the_program_can_ask_for_input() {
    let terminal = Terminal::open(build("trouble.c", "gcc -g"), 80, 24, "mini64 debug ./guest read");
    terminal.expect("''", &["(mini64)"]);
    terminal.expect("'until 24' Enter", &["The program reads:"]);
    terminal.expect("Ada Enter 'print name' Enter", &[r#"name = "Ada\n"#]);
    // A replay does not ask again.
    terminal.expect("start Enter 'until 24' Enter 'p name[1]' Enter", &["name[1] = 100 'd'"]);
}

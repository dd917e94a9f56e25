//! A terminal's settings: Linux's `struct termios2`, whose start is `struct termios`.

use crate::clock::SECOND;
use crate::host::TerminalMode;

/// One bit of the settings: the offset of its field, and its mask.
#[derive(Clone, Copy)]
pub(crate) struct Flag(usize, u16);

impl Flag {
    pub const NEWLINE_TO_RETURN: Flag = Flag(0, 0x40);
    pub const IGNORE_RETURN: Flag = Flag(0, 0x80);
    pub const RETURN_TO_NEWLINE: Flag = Flag(0, 0x100);
    const FLOW_CONTROL: Flag = Flag(0, 0x400);
    pub const PROCESS_OUTPUT: Flag = Flag(4, 0x1);
    pub const NEWLINE_RETURNS: Flag = Flag(4, 0x4);
    pub const SIGNALS: Flag = Flag(12, 0x1);
    pub const LINES: Flag = Flag(12, 0x2);
    pub const ECHO: Flag = Flag(12, 0x8);
    pub const ECHO_NEWLINE: Flag = Flag(12, 0x40);
    pub const KEEP_INPUT_ON_SIGNAL: Flag = Flag(12, 0x80);
    pub const STOP_BACKGROUND_OUTPUT: Flag = Flag(12, 0x100);
    pub const ECHO_CONTROL_KEYS: Flag = Flag(12, 0x200);
}

/// The places in the array of control characters.
#[derive(Clone, Copy)]
pub(crate) enum Key {
    Interrupt = 0,
    Quit = 1,
    Erase = 2,
    Kill = 3,
    EndOfFile = 4,
    /// No key, but the tenths of a second that a raw read waits.
    Time = 5,
    /// No key, but the bytes that a raw read waits for.
    Minimum = 6,
    Suspend = 10,
    EndOfLine = 11,
    EraseWord = 14,
}

#[derive(Clone, Copy)]
pub(crate) struct Settings(pub [u8; 44]);

impl Settings {
    const CONTROL_CHARACTERS: usize = 17;

    pub fn has(&self, Flag(field, bit): Flag) -> bool {
        u16::from_le_bytes([self.0[field], self.0[field + 1]]) & bit != 0
    }

    pub fn key(&self, key: Key) -> u8 {
        self.0[Self::CONTROL_CHARACTERS + key as usize]
    }

    /// A key that is set to zero is turned off.
    pub fn is_key(&self, key: Key, byte: u8) -> bool {
        byte != 0 && self.key(key) == byte
    }

    pub fn mode(&self) -> TerminalMode {
        TerminalMode {
            signals: self.has(Flag::SIGNALS),
            lines: self.has(Flag::LINES),
            echo: self.has(Flag::ECHO),
            translate_input: self.has(Flag::RETURN_TO_NEWLINE),
            flow_control: self.has(Flag::FLOW_CONTROL),
            translate_output: self.has(Flag::PROCESS_OUTPUT),
        }
    }

    /// How long a read waits before it returns nothing, if it ever does.
    pub fn patience(&self) -> Option<u64> {
        (!self.has(Flag::LINES) && self.key(Key::Minimum) == 0).then(|| u64::from(self.key(Key::Time)) * (SECOND / 10))
    }
}

impl Default for Settings {
    /// Those of a new Linux terminal: lines are edited and echoed, at 38,400 baud.
    fn default() -> Settings {
        let (flags, speeds) = ([0x500u32, 0x5, 0xbf, 0x8a3b].map(u32::to_le_bytes), [38_400u32.to_le_bytes(); 2]);
        let characters = b"\0\x03\x1c\x7f\x15\x04\0\x01\0\x11\x13\x1a\0\x12\x0f\x17\x16\0\0\0";
        let bytes = [flags.as_flattened(), characters, speeds.as_flattened()].concat();
        Settings(std::array::from_fn(|index| bytes[index]))
    }
}

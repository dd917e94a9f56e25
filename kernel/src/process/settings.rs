//! What a process can set and read back, and its children inherit.
//!
//! These make no other difference here: there is one schedule, addresses are never random, no core is dumped, timers
//! are never late, and there are no privileges to gain.

#[derive(Clone, Copy)]
pub(crate) struct Settings {
    pub niceness: i32,
    /// The scheduling policy.
    pub policy: i32,
    pub personality: u32,
    pub is_dumpable: bool,
    pub has_no_new_privileges: bool,
    /// In nanoseconds.
    pub timer_slack: u64,
}

impl Settings {
    pub const DEFAULT: Settings = Settings {
        niceness: 0,
        policy: 0,
        personality: 0,
        is_dumpable: true,
        has_no_new_privileges: false,
        timer_slack: 50_000,
    };
}

//! Small programs with known outcomes, each run on every engine.

mod address_spaces;
mod changing_code;
mod counting;
mod debugging;
mod faults;
mod guesses;
mod guest;
mod observing;

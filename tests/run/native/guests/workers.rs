//! Threads, channels, locks, a panic that unwinds and a subprocess.

use std::process::Command;
use std::sync::mpsc;
use std::sync::{Barrier, RwLock};
use std::thread;
use std::time::Duration;

fn main() {
    let (sender, receiver) = mpsc::sync_channel(2);
    let (barrier, squares) = (&Barrier::new(4), &RwLock::new(Vec::new()));
    thread::scope(|scope| {
        for (worker, sender) in (0..4u64).zip(std::iter::repeat(sender.clone())) {
            scope.spawn(move || {
                squares.write().unwrap().push(worker * worker);
                barrier.wait();
                let factor: u64 = squares.read().unwrap().iter().sum();
                (0..500).for_each(|number| sender.send(number * factor).unwrap());
            });
        }
        println!("{}", receiver.iter().take(2000).sum::<u64>());
    });
    println!("{:?}", receiver.recv_timeout(Duration::from_millis(10)));
    std::panic::set_hook(Box::new(|_| println!("panicking")));
    println!("{}", thread::spawn(|| panic!("on purpose")).join().is_err());
    println!("{:?}", Command::new("/bin/sh").args(["-c", "echo child; exit 3"]).output());
}

//! mini64 as a WebAssembly module. A worker fills the inbox, calls `add_file` or `answer`, and reads the reply.

#![cfg(target_family = "wasm")]

mod host;
mod link;
mod playground;

use std::cell::RefCell;

use playground::Playground;

#[link(wasm_import_module = "page")]
unsafe extern "C" {
    /// Whether the user has pressed Stop.
    safe fn should_stop() -> bool;
    safe fn random_word() -> u32;
    /// The page reads the bytes before it returns.
    safe fn reply(bytes: *const u8, length: usize);
}

thread_local! {
    static INBOX: RefCell<Vec<u8>> = RefCell::default();
    static PLAYGROUND: RefCell<Playground> = RefCell::default();
}

/// Makes room for the next call's bytes, and says where they go.
#[unsafe(no_mangle)]
pub extern "C" fn inbox(length: usize) -> *mut u8 {
    INBOX.set(vec![0; length]);
    INBOX.with_borrow_mut(|inbox| inbox.as_mut_ptr())
}

/// The inbox holds a file's name, of `name_length` bytes, and then its contents.
#[unsafe(no_mangle)]
pub extern "C" fn add_file(name_length: usize, modified_seconds: f64) {
    let mut name = INBOX.take();
    let contents = name.split_off(name_length);
    let name = String::from_utf8_lossy(&name).into();
    send(PLAYGROUND.with_borrow_mut(|playground| playground.add_file(name, contents, modified_seconds as i64)));
}

/// The inbox holds a request in JSON.
#[unsafe(no_mangle)]
pub extern "C" fn answer() {
    let request = serde_json::from_slice(&INBOX.take()).map_err(|error| error.to_string());
    let result = request.and_then(|request| PLAYGROUND.with_borrow_mut(|playground| playground.answer(request)));
    send(result.unwrap_or_else(|error| serde_json::json!({ "error": error })));
}

fn send(value: serde_json::Value) {
    let text = value.to_string();
    reply(text.as_ptr(), text.len());
}

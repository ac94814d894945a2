//! SQLite's settings for the whole process.

#![allow(unsafe_code)]

use rusqlite::ffi;
use std::ffi::{c_int, c_void};

/// Turns off two things that slow the opening of a session: SQLite's count of its memory, which takes a lock for each
/// allocation, and the 20 pages that it sets aside for each connection. Once it is in use it refuses, to no harm.
pub fn configure() {
    let none: c_int = 0;
    // SAFETY: these are the arguments that the two options take, and no other thread has started yet.
    unsafe {
        ffi::sqlite3_config(ffi::SQLITE_CONFIG_MEMSTATUS, none);
        ffi::sqlite3_config(ffi::SQLITE_CONFIG_PAGECACHE, std::ptr::null_mut::<c_void>(), none, none);
    }
}

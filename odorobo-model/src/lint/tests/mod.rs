//! A test for each kind of mistake that users of similar tools report.

mod formats;
mod lock_outs;
mod network;
mod parts;
mod support;
mod table;

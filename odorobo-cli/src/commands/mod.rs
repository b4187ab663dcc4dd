//! The commands of `ch-odorobo`. Each module has a command's arguments and its printing.

mod apply;
mod check;
mod cli;
mod connect;
mod console;
mod cp;
mod doctor;
mod ended;
mod exec;
mod generate;
mod import;
mod info;
mod init;
mod inventory;
mod json_field;
mod list;
mod logs;
mod monitor;
mod plan;
mod restart;
mod rm;
mod run;
mod seed;
mod shared;
mod ssh;
mod ssh_config;
mod ssh_proxy;
mod stats;
mod stop;
mod sync;
mod trial;
mod wait;

pub use cli::main;
pub use run::become_vmm;

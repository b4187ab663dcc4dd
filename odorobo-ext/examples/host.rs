//! The smallest host of the hook. A VMM would boot the VM; this prints its arguments and reads its
//! seed.
#![allow(clippy::print_stdout)]

use std::fs::File;
use std::os::unix::fs::FileExt;

fn main() -> std::io::Result<()> {
    let arguments = odorobo_ext::hook(std::env::args_os()).unwrap_or_else(|error| error.exit());

    for argument in arguments
        .iter()
        .skip(1)
        .map(|argument| argument.to_string_lossy())
    {
        if argument == "--help" {
            println!("Usage: host [OPTIONS]\n\n{}", odorobo_ext::HELP);
            break;
        }
        println!("{argument}");
        // The seed's path leads to a descriptor that the hook left open in this process.
        if let Some(path) = argument
            .strip_prefix("id=cloud-init,path=")
            .and_then(|rest| rest.split(',').next())
        {
            let mut label = [0; 6];
            File::open(path)?.read_exact_at(&mut label, 16 * 2048 + 40)?;
            println!("{path} holds a volume labelled {}", label.escape_ascii());
        }
    }
    Ok(())
}

//! Sends the files of a stopped VM.

use odorobo_host::files;
use odorobo_host::image::sparse::{BlockHash, Image};
use odorobo_model::diagnostic::{Context, Error, Result};

use super::ssh::Target;
use crate::ops::migrate::link::Frame;
use crate::ops::migrate::messages::{FileRole, OfferedFile, Order, Reply};
use crate::ops::tally::Tally;

/// Returns how many bytes were sent, once the target has verified them all.
pub fn send_files(
    files: &[OfferedFile],
    target: &mut Target,
    tally: &mut Tally<'_>,
) -> Result<u64> {
    tally.expect(files.iter().map(|file| file.bytes).sum());
    let mut sent = 0;
    for file in files {
        sent += send_file(file, target, tally)?;
    }
    match target.next_reply(tally)? {
        Reply::Whole => Ok(sent),
        _ => Err(target.unexpected_reply()),
    }
}

fn send_file(file: &OfferedFile, target: &mut Target, tally: &mut Tally<'_>) -> Result<u64> {
    let path = &file.path;
    let stamp = || {
        path.metadata()
            .map(|file| files::stamp(&file))
            .cannot_at("inspect", path)
    };
    let before = stamp()?;
    let image = Image::open(path)?;
    if file.role == FileRole::WritableDisk && image.is_in_use() {
        let message = format!("the disk {} is in use by another process", path.display());
        return Err(Error::conflict(message).fix("stop that first"));
    }

    target
        .link
        .sender
        .message(&Order::File { size: image.size })?;
    let mut hash = BlockHash::new(image.size);
    let mut sent = 0;
    image.for_each_block(&mut |bytes| tally.advance(bytes), |offset, block| {
        hash.add(offset, block);
        sent += block.len() as u64;
        // The target sends a message during a file only if it has failed, and then there is no
        // point in sending the rest.
        if let Some(Frame::Message(reply)) = target.link.receive_within(0)? {
            target.fail_if_refused(reply)?;
        }
        target.link.sender.data(&[&offset.to_be_bytes(), block])
    })?;
    if stamp()? != before {
        let message = format!("{} was written while it was copied", path.display());
        return Err(Error::conflict(message).fix("stop whatever writes it, and try again"));
    }
    target.link.sender.message(&Order::EndOfFile {
        digest: hash.finish(),
    })?;
    Ok(sent)
}

//! Receives the files of a stopped VM, and verifies them. Each is written to a draft beside its
//! final path.

use std::os::unix::fs::FileExt;

use odorobo_host::files;
use odorobo_host::image::convert::point_at_base;
use odorobo_host::image::sparse::Image;
use odorobo_host::registry::Replacement;
use odorobo_model::diagnostic::{Context, Error, Result};

use super::checks::CheckedOffer;
use super::decision::ArrivingVm;
use crate::ops::migrate::link::{Frame, Link};
use crate::ops::migrate::messages::{FileRole, Order, Reply};

/// A file that nothing writes is put in place at once. The others wait for the source's decision.
pub fn receive_files(
    vm: &ArrivingVm<'_>,
    checked: &CheckedOffer,
    link: &mut Link<Reply, Order>,
) -> Result<()> {
    link.sender.message(&Reply::Ready)?;
    let mut base = None;
    for (file, placed) in checked.offer.files.iter().zip(&checked.files) {
        // A base comes just before its disk.
        let own_base = base.take();
        if file.role == FileRole::Base {
            base = Some(&placed.path);
        }
        let Some(replacement) = &placed.replacement else {
            continue;
        };
        receive_file(replacement, link)?;
        if let Some(base) = own_base {
            point_at_base(&replacement.draft, base, vm.env)?;
        }
        if file.role != FileRole::WritableDisk {
            // Another VM may have brought the same file meanwhile, and be running on it.
            if replacement.path.exists() {
                check_same_content(replacement)?;
                replacement.discard()?;
            }
            replacement.put_in_place(&vm.registry, vm.id)?;
        }
    }
    Ok(())
}

fn receive_file(replacement: &Replacement, link: &mut Link<Reply, Order>) -> Result<()> {
    let path = &replacement.draft;
    let draft = replacement.create_draft()?;
    let digest = loop {
        match link.receive()? {
            Frame::Message(Order::File { size }) => draft.set_len(size).cannot_at("write", path)?,
            Frame::Data(bytes) => {
                let (offset, block) = bytes
                    .split_first_chunk()
                    .ok_or("it has no offset")
                    .cannot("read a block")?;
                draft
                    .write_all_at(block, u64::from_be_bytes(*offset))
                    .cannot_at("write", path)?;
            }
            Frame::Message(Order::EndOfFile { digest }) => break digest,
            Frame::Message(order) => {
                link.put_back(order);
                return Err(Error::conflict("the source has given the migration up"));
            }
        }
    };
    let copy = Image::open(path)?;
    copy.sync_and_forget()?;
    if copy.digest(&mut |_| Ok(()))? != digest {
        let message = format!(
            "the copy of {} does not match what was sent",
            replacement.path.display()
        );
        return Err(Error::host(message).fix("check this host's storage, and try again"));
    }
    files::sync_path(path)
}

fn check_same_content(replacement: &Replacement) -> Result<()> {
    let digest_of = |path| Image::open(path)?.digest(&mut |_| Ok(()));
    if digest_of(&replacement.path)? == digest_of(&replacement.draft)? {
        return Ok(());
    }
    let message = format!(
        "{} has appeared meanwhile, with other content",
        replacement.path.display()
    );
    Err(Error::conflict(message).fix("try again"))
}

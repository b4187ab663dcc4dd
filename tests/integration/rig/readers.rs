//! Reads seed images with programs that share no code with ours.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use super::{Cmd, files_below};

/// blkid's `LABEL` and `TYPE`.
pub fn identify(image: &Path) -> [String; 2] {
    ["LABEL", "TYPE"].map(|tag| {
        Cmd::new("/sbin/blkid")
            .words("-p -o value -s")
            .arg(tag)
            .arg(image)
            .ok()
            .trim_end()
            .to_owned()
    })
}

/// Every file, by xorriso or by mtools.
pub fn extract(image: &Path) -> BTreeMap<String, Vec<u8>> {
    let folder = tempfile::tempdir().unwrap();
    // These programs take a link into /proc for something other than a file.
    let (copy, files) = (folder.path().join("image"), folder.path().join("files"));
    fs::write(&copy, fs::read(image).unwrap()).unwrap();
    fs::create_dir(&files).unwrap();
    if identify(&copy)[1] == "vfat" {
        Cmd::new("/sbin/fsck.vfat").arg("-n").arg(&copy).ok();
        Cmd::new("mcopy")
            .arg("-i")
            .arg(&copy)
            .arg("::*")
            .arg(&files)
            .ok();
    } else {
        Cmd::new("xorriso")
            .words("-osirrox on -indev")
            .arg(&copy)
            .words("-extract /")
            .arg(&files)
            .ok();
        Cmd::new("chmod").words("-R u+rwX").arg(&files).ok();
    }
    let entry = |path: &Path| {
        (
            path.file_name().unwrap().display().to_string(),
            fs::read(path).unwrap(),
        )
    };
    files_below(&files).iter().map(|path| entry(path)).collect()
}

pub fn user_data(image: &Path) -> String {
    String::from_utf8(extract(image).remove("user-data").unwrap()).unwrap()
}

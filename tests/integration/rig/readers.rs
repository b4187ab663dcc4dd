//! Reads seed images with programs that share no code with ours.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use super::command::Cmd;
use super::files::files_below;

/// The image's label and the type of its file system, as blkid reports them.
pub fn identify(image: &Path) -> [String; 2] {
    [blkid(image, "LABEL"), blkid(image, "TYPE")]
}

/// The content of every file in the image, by name.
pub fn extract(image: &Path) -> BTreeMap<String, Vec<u8>> {
    let work = tempfile::tempdir().unwrap();
    // A seed may be a link into /proc, which xorriso and mtools do not take for a file.
    let copy = work.path().join("image");
    fs::write(&copy, fs::read(image).unwrap()).unwrap();

    let folder = work.path().join("files");
    fs::create_dir(&folder).unwrap();
    if blkid(&copy, "TYPE") == "vfat" {
        extract_vfat(&copy, &folder);
    } else {
        extract_iso9660(&copy, &folder);
    }

    let mut files = BTreeMap::new();
    for path in files_below(&folder) {
        // A file in a subfolder keeps that in its name, since cloud-init would not find it there.
        let name = path.strip_prefix(&folder).unwrap().display().to_string();
        files.insert(name, fs::read(&path).unwrap());
    }
    files
}

pub fn user_data(image: &Path) -> String {
    String::from_utf8(extract(image).remove("user-data").unwrap()).unwrap()
}

fn blkid(image: &Path, tag: &str) -> String {
    let value = Cmd::new("/sbin/blkid")
        .words("-p -o value -s")
        .arg(tag)
        .arg(image)
        .ok();
    value.trim_end().to_owned()
}

fn extract_vfat(image: &Path, folder: &Path) {
    Cmd::new("/sbin/fsck.vfat").arg("-n").arg(image).ok();
    Cmd::new("mcopy")
        .arg("-i")
        .arg(image)
        .arg("::*")
        .arg(folder)
        .ok();
}

fn extract_iso9660(image: &Path, folder: &Path) {
    Cmd::new("xorriso")
        .words("-osirrox on -indev")
        .arg(image)
        .words("-extract /")
        .arg(folder)
        .ok();
    // xorriso keeps the image's permissions, which may forbid removing the files.
    Cmd::new("chmod").words("-R u+rwX").arg(folder).ok();
}

//! The one path through which a VMM reads its seed, and the images behind it.
//!
//! `cidata` is a link, which the VMM reopens at every boot. It points at a descriptor of the VMM's own
//! until a seed is staged, and then at a file on tmpfs. It is only ever replaced, so it never dangles.
//! The VMM locks the image that it booted with, and that lock is our only record of it.

use std::fs::{self, File, Permissions};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use odorobo_model::diagnostic::{Context, Error, Result};
use odorobo_model::plan::VmFolder;
use odorobo_model::seed::{Seed, Summary};
use odorobo_model::values::Digest;
use rustix::fs::{Mode, OFlags, SealFlags};

use crate::{files, seed_image, sys};

pub struct SeedSlot {
    pub link: PathBuf,
    /// For images with a name. It is on tmpfs, even where the runtime folder is not.
    pub images: PathBuf,
}

fn is_in_memory(path: &Path) -> bool {
    const MAGIC: [u32; 2] = [0x0102_1994, 0x8584_58f6];
    let filesystem = path
        .ancestors()
        .find_map(|folder| rustix::fs::statfs(folder).ok());
    filesystem.is_some_and(|filesystem| {
        u32::try_from(filesystem.f_type).is_ok_and(|magic| MAGIC.contains(&magic))
    })
}

impl SeedSlot {
    pub fn of(folder: &VmFolder) -> Self {
        let folder = folder.path();
        let images = if is_in_memory(folder) {
            folder.join("seeds")
        } else {
            format!(
                "/dev/shm/odorobo-seeds-{}",
                Digest::of(folder.as_os_str().as_bytes()).short()
            )
            .into()
        };
        Self {
            link: folder.join("cidata"),
            images,
        }
    }

    pub fn create_images_folder(&self) -> Result<()> {
        if !is_in_memory(&self.images) {
            let error = Error::host(
                "neither the runtime folder nor /dev/shm is a tmpfs, and seeds are kept off disks",
            );
            return Err(error.fix("set ODOROBO_RUNTIME_DIR to a folder on a tmpfs"));
        }
        files::private_folder(&self.images)
    }

    /// Puts the seed in a file with no name, for this process to keep open. Landlock cannot admit a memfd.
    pub fn install(&self, seed: Seed, for_landlock: bool) -> Result<File> {
        let file = if for_landlock {
            self.create_images_folder()?;
            let flags = OFlags::TMPFILE | OFlags::EXCL | OFlags::RDWR | OFlags::CLOEXEC;
            rustix::fs::open(&self.images, flags, Mode::RUSR)
                .cannot_at("create the seed in", &self.images)?
                .into()
        } else {
            files::in_memory("seed")?
        };
        file.set_permissions(Permissions::from_mode(0o400))
            .cannot("protect the seed")?;
        seed_image::write(seed, &file)?;
        if !for_landlock {
            let seals = SealFlags::SEAL | SealFlags::SHRINK | SealFlags::GROW | SealFlags::WRITE;
            rustix::fs::fcntl_add_seals(&file, seals).cannot("seal the seed")?;
        }
        files::replace_link(
            &self.link,
            Path::new(&format!("/proc/self/fd/{}", file.as_raw_fd())),
        )?;
        Ok(file)
    }

    /// Makes `seed` the one that the next boot reads. Killed at any point, it leaves the old one or this.
    pub fn stage(&self, seed: Seed) -> Result<()> {
        self.create_images_folder()?;
        let image = self
            .images
            .join(seed.summary.digest.hex())
            .with_extension("img");
        // An image that exists is whole, and may carry the VMM's lock.
        if !image.exists() {
            files::replace_json(&image.with_extension("json"), &seed.summary)?;
            files::replace_with(&image, |file| seed_image::write(seed, file))?;
        }
        files::replace_link(&self.link, &image)
    }

    /// The staged seed; none while the link still points at the one from the launch.
    pub fn staged(&self) -> Result<Option<Summary>> {
        let target = fs::read_link(&self.link).cannot_at("read the seed's link", &self.link)?;
        (!target.starts_with("/proc"))
            .then(|| summary_of(&target))
            .transpose()
    }

    /// The staged seed that the VMM has booted with, if any.
    pub fn booted(&self) -> Result<Option<Summary>> {
        self.locked_image()?
            .map(|image| summary_of(&image))
            .transpose()
    }

    fn locked_image(&self) -> Result<Option<PathBuf>> {
        for name in files::names_in(&self.images)?
            .iter()
            .filter(|name| name.ends_with(".img"))
        {
            let image = self.images.join(name);
            let locked =
                files::if_present(File::open(&image).and_then(|file| sys::is_locked(&file)));
            if locked.cannot_at("inspect", &image)? == Some(true) {
                return Ok(Some(image));
            }
        }
        Ok(None)
    }

    /// Removes all but the staged and the booted seed. A boot that began before the last `stage` must have ended.
    pub fn prune(&self) -> Result<()> {
        let keep = [
            Some(fs::read_link(&self.link).cannot_at("read the seed's link", &self.link)?),
            self.locked_image()?,
        ];
        self.remove_images(|path| {
            keep.iter()
                .flatten()
                .all(|image| *image != path.with_extension("img"))
        })
    }

    fn remove_images(&self, unwanted: impl Fn(&Path) -> bool) -> Result<()> {
        let mut names = files::names_in(&self.images)?;
        // An image goes before its summary.
        names.sort();
        names
            .iter()
            .map(|name| self.images.join(name))
            .filter(|path| unwanted(path))
            .try_for_each(|path| files::remove(&path))
    }

    /// Removes every staged seed. Only for a VM whose VMM has ended.
    pub fn clear(&self) -> Result<()> {
        if self.images.exists() {
            files::private_folder(&self.images)?;
            self.remove_images(|_| true)?;
            fs::remove_dir(&self.images).cannot_at("remove", &self.images)?;
        }
        Ok(())
    }

    /// As `clear`, and the link too.
    pub fn remove(&self) -> Result<()> {
        files::remove(&self.link)?;
        files::remove(&files::draft_of(&self.link))?;
        self.clear()
    }
}

fn summary_of(image: &Path) -> Result<Summary> {
    let path = image.with_extension("json");
    serde_json::from_slice(&fs::read(&path).cannot_at("read", &path)?).cannot_at("read", &path)
}

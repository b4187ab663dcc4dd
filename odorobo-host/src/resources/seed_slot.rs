//! The one path through which a VMM reads its seed, and the images behind it.
//!
//! `cidata` is a symbolic link, which the VMM reopens at every boot. It points at one of the VMM's
//! own descriptors until a seed is staged, and then at a file on tmpfs. The link is only ever
//! replaced atomically, so it never dangles. The VMM locks the image that it has booted with, so
//! the lock shows which seed the guest has.

use std::fs::{self, File, Permissions};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use odorobo_model::diagnostic::{Context, Error, Result};
use odorobo_model::plan::VmFolder;
use odorobo_model::seed::{Seed, Summary};
use rustix::fs::{Mode, OFlags, SealFlags};

use crate::filesystem::{is_in_memory, memory_folder_for};
use crate::{files, seed_image, sys};

/// The image that the VMM opens when its seed is plugged in again. Its lock on that one does not
/// show that the guest has booted with it.
const REPLUGGED_IMAGE: &str = "replugged.img";

/// The seed that a VM's next boot will read.
pub enum Staged {
    /// It is the one that the VMM was launched with.
    AtLaunch,
    /// It is an image that `apply` wrote.
    Image(Summary),
    /// The link is gone or leads nowhere, and a seed must be staged.
    Nothing,
}

/// What the VMM's locks say of the seed that its guest has booted with.
pub enum Booted {
    /// No image is locked. The VMM has the seed of its launch, or is between two boots.
    NoImage,
    /// It is an image that `apply` wrote.
    Image(Summary),
    /// The seed has been plugged in again since, so the guest may have booted with any or none.
    Unknown,
}

/// Where one VM's seeds are.
#[derive(Clone, Debug)]
pub struct SeedSlot {
    link: PathBuf,
    images: PathBuf,
    /// The user whose VM this is.
    owner: u32,
}

impl SeedSlot {
    /// The slot of the VM with this runtime folder.
    pub fn of(folder: &VmFolder) -> Self {
        let images = if is_in_memory(folder.path()) {
            folder.path().join("seeds")
        } else {
            memory_folder_for(folder.path(), "seeds")
        };
        Self {
            link: folder.seed_link(),
            images,
            owner: files::owner_of(folder.path()),
        }
    }

    /// The folder of the staged images. It is on tmpfs, even where the runtime folder is not.
    pub fn images_folder(&self) -> &Path {
        &self.images
    }

    /// Puts the seed in a file with no name, and points the link at its descriptor. The VMM must
    /// inherit the returned file under the same number.
    pub(super) fn install(&self, seed: Seed, for_landlock: bool) -> Result<File> {
        // A memfd is preferred, because only a memfd can be sealed. But no Landlock rule can allow
        // access to one.
        let file = if for_landlock {
            self.unnamed_file()?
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
        let descriptor = format!("/proc/self/fd/{}", file.as_raw_fd());
        files::replace_link(&self.link, Path::new(&descriptor))?;
        Ok(file)
    }

    /// Makes `seed` the one that the next boot reads. If we are killed at any point, the next boot
    /// reads either the old seed or this one.
    pub fn stage(&self, seed: Seed) -> Result<()> {
        let image = self
            .images
            .join(seed.summary.digest.hex())
            .with_extension("img");
        // An image that exists is complete. It may carry the VMM's lock, so it is not replaced.
        if !image.exists() {
            self.write_image(&image, seed)?;
        }
        files::replace_link(&self.link, &image)
    }

    /// Points the link at an image for the VMM to open when its seed's disk is added again.
    /// [`stage`](Self::stage) must follow.
    pub fn stage_for_replugging(&self, seed: Seed) -> Result<()> {
        let image = self.images.join(REPLUGGED_IMAGE);
        self.write_image(&image, seed)?;
        files::replace_link(&self.link, &image)
    }

    fn write_image(&self, image: &Path, seed: Seed) -> Result<()> {
        self.create_images_folder()?;
        files::replace_json(&image.with_extension("json"), &seed.summary)?;
        files::replace_with(image, |file| seed_image::write(seed, file))
    }

    /// What the link leads to.
    pub fn staged(&self) -> Result<Staged> {
        let Some(target) = self.link_target()? else {
            return Ok(Staged::Nothing);
        };
        if target.starts_with("/proc") {
            return Ok(Staged::AtLaunch);
        }
        let is_there = files::if_present(target.metadata()).cannot_at("inspect", &target)?;
        if is_there.is_none() || target.ends_with(REPLUGGED_IMAGE) {
            return Ok(Staged::Nothing);
        }
        Ok(Staged::Image(summary_of(&target)?))
    }

    /// Which image the VMM has locked.
    pub fn booted(&self) -> Result<Booted> {
        Ok(match self.locked_image()? {
            Some(image) if image.ends_with(REPLUGGED_IMAGE) => Booted::Unknown,
            Some(image) => Booted::Image(summary_of(&image)?),
            None => Booted::NoImage,
        })
    }

    /// Removes every image but the staged and the booted one.
    ///
    /// A boot that began before the last [`stage`](Self::stage) must have ended, or the image that
    /// it is about to lock could be removed.
    pub fn prune(&self) -> Result<()> {
        let mut kept = Vec::new();
        kept.extend(self.link_target()?);
        kept.extend(self.locked_image()?);
        self.remove_images_except(&kept)
    }

    /// Removes the link and every staged seed. The VM's VMM must have ended.
    pub fn remove(&self) -> Result<()> {
        files::remove(&self.link)?;
        files::remove(&files::draft_of(&self.link))?;
        self.remove_staged()
    }

    /// Removes every staged seed. The VM's VMM must have ended.
    pub(super) fn remove_staged(&self) -> Result<()> {
        if !files::is_folder_of(self.owner, &self.images) {
            return Ok(());
        }
        self.remove_images_except(&[])?;
        fs::remove_dir(&self.images).cannot_at("remove", &self.images)
    }

    fn create_images_folder(&self) -> Result<()> {
        if !is_in_memory(&self.images) {
            let message =
                "neither the runtime folder nor /dev/shm is a tmpfs, and seeds are kept off disks";
            return Err(Error::host(message).fix("set ODOROBO_RUNTIME_DIR to a folder on a tmpfs"));
        }
        files::private_folder(&self.images)
    }

    fn unnamed_file(&self) -> Result<File> {
        self.create_images_folder()?;
        let flags = OFlags::TMPFILE | OFlags::EXCL | OFlags::RDWR | OFlags::CLOEXEC;
        let descriptor = rustix::fs::open(&self.images, flags, Mode::RUSR)
            .cannot_at("create the seed in", &self.images)?;
        Ok(descriptor.into())
    }

    fn link_target(&self) -> Result<Option<PathBuf>> {
        files::if_present(fs::read_link(&self.link)).cannot_at("read the seed's link", &self.link)
    }

    fn locked_image(&self) -> Result<Option<PathBuf>> {
        for name in files::names_in(&self.images)? {
            if !name.ends_with(".img") {
                continue;
            }
            let image = self.images.join(name);
            if let Some(file) =
                files::if_present(File::open(&image)).cannot_at("inspect", &image)?
                && sys::is_locked(&file).cannot_at("inspect", &image)?
            {
                return Ok(Some(image));
            }
        }
        Ok(None)
    }

    fn remove_images_except(&self, kept: &[PathBuf]) -> Result<()> {
        let mut names = files::names_in(&self.images)?;
        // `.img` sorts before `.json`, so no image is ever left without its summary.
        names.sort();
        for name in names {
            let path = self.images.join(name);
            if !kept.contains(&path.with_extension("img")) {
                files::remove(&path)?;
            }
        }
        Ok(())
    }
}

fn summary_of(image: &Path) -> Result<Summary> {
    let path = image.with_extension("json");
    let bytes = fs::read(&path).cannot_at("read", &path)?;
    serde_json::from_slice(&bytes).cannot_at("read", &path)
}

//! How fast we write a seed image, against the usual tools.

use std::fs;

use crate::report::{self, Target};
use crate::setup::Bench;
use crate::timing::{medians, time};

const ROUNDS: usize = 101;
const TARGET: Target = Target::AtLeast(12.0);

const OURS: &[&str] = &["ch-odorobo seed vm.yaml -o image"];
const CLOUD_LOCALDS: &[&str] = &["cloud-localds image user-data meta-data"];
const GENISOIMAGE: &[&str] = &["genisoimage -quiet -o image -V cidata -J -R user-data meta-data"];
const MKDOSFS: &[&str] = &[
    "/sbin/mkdosfs -n CIDATA -C image 1024",
    "mcopy -i image user-data meta-data ::",
];

pub fn measure(bench: &Bench) {
    let [ours, cloud_localds, genisoimage, mkdosfs] = medians(
        ROUNDS,
        [
            &mut || time_new_image(bench, OURS),
            &mut || time_new_image(bench, CLOUD_LOCALDS),
            &mut || time_new_image(bench, GENISOIMAGE),
            &mut || time_new_image(bench, MKDOSFS),
        ],
    );
    report::ratio(
        "seed: cloud-localds / ours",
        cloud_localds,
        ours,
        Some(TARGET),
    );
    report::ratio("seed: genisoimage / ours", genisoimage, ours, None);
    report::ratio("seed: mkdosfs and mcopy / ours", mkdosfs, ours, None);
}

/// Times commands that together write the file `image`.
fn time_new_image(bench: &Bench, commands: &[&str]) -> f64 {
    if fs::exists("image").unwrap() {
        fs::remove_file("image").unwrap();
    }
    let mut total = 0.0;
    for words in commands {
        total += time(bench.command(words));
    }
    let has_image = fs::metadata("image").is_ok_and(|image| image.len() > 0);
    assert!(has_image, "{commands:?} wrote no image");
    total
}

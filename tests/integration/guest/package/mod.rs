//! The packages, made of the programs under test.

mod build;
mod contents;
mod debian;
mod life_cycle;

use self::contents::the_rpm_has_the_files_of_the_deb_and_none_of_the_vmms;
use self::life_cycle::the_deb_and_its_unit_work_under_systemd;

pub fn tests() -> Vec<crate::rig::Test> {
    tests![
        [Debian, Native] the_deb_and_its_unit_work_under_systemd;
        [Native] the_rpm_has_the_files_of_the_deb_and_none_of_the_vmms;
    ]
}

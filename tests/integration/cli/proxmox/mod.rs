//! `import proxmox`, checked against seeds that other programs have made and hashed.

mod command;
mod fixtures;
mod import;
mod odd_input;
mod real_configs;

pub use self::command::{IMPORT, NODE};
pub use self::fixtures::{PASSWORD, make_old_seed, with_fixtures};
use self::import::{
    a_config_becomes_a_manifest_with_the_old_id, a_config_drive_gives_its_id,
    all_blockers_are_listed_and_nothing_is_written, qm_config_output_needs_the_old_seed,
    snippets_are_hashed_and_copied_byte_for_byte, the_password_is_in_a_private_file_alone,
};
use self::odd_input::{
    a_damaged_seed_is_an_error_at_worst, bad_input_is_named_with_its_fix,
    files_as_editors_save_them_read_alike,
};
use self::real_configs::{
    every_recorded_instance_id_is_reproduced, every_sample_gives_a_manifest_or_its_blockers,
};
use crate::rig::Test;

pub fn tests() -> Vec<Test> {
    tests![[]
        a_config_becomes_a_manifest_with_the_old_id,
        the_password_is_in_a_private_file_alone,
        qm_config_output_needs_the_old_seed,
        a_config_drive_gives_its_id,
        snippets_are_hashed_and_copied_byte_for_byte,
        all_blockers_are_listed_and_nothing_is_written,
        files_as_editors_save_them_read_alike,
        bad_input_is_named_with_its_fix,
        a_damaged_seed_is_an_error_at_worst;
        [Samples]
        every_recorded_instance_id_is_reproduced,
        every_sample_gives_a_manifest_or_its_blockers,
    ]
}

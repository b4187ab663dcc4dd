//! The programs' exact output, compared with the transcripts in `fixtures/golden/`.

mod files;
mod transcript;

use self::files::*;
use crate::rig::Test;

pub fn tests() -> Vec<Test> {
    tests![[Native]
        plan_of_manifest_fields,
        plan_of_stock_flags,
        plan_of_modes,
        plan_refusals_and_warnings,
        check_of_rules,
        check_of_values,
        check_of_syntax_and_encodings,
        check_of_payloads,
        seed_images,
        info_list_and_records,
        apply_of_edits,
        starts,
        import_from_proxmox,
        help,
    ]
}

//! One test for each file in `fixtures/golden/`.

use super::transcript::replay;

pub fn plan_of_manifest_fields() {
    replay("plan-fields.txt");
}

pub fn plan_of_stock_flags() {
    replay("plan-flags.txt");
}

pub fn plan_of_modes() {
    replay("plan-modes.txt");
}

pub fn plan_refusals_and_warnings() {
    replay("plan-refusals.txt");
}

pub fn check_of_rules() {
    replay("check-rules.txt");
}

pub fn check_of_values() {
    replay("check-values.txt");
}

pub fn check_of_syntax_and_encodings() {
    replay("check-syntax.txt");
}

pub fn check_of_payloads() {
    replay("check-payloads.txt");
}

pub fn seed_images() {
    replay("seed.txt");
}

pub fn info_list_and_records() {
    replay("info.txt");
}

pub fn apply_of_edits() {
    replay("apply.txt");
}

pub fn starts() {
    replay("start.txt");
}

pub fn import_from_proxmox() {
    replay("proxmox.txt");
}

pub fn help() {
    replay("help.txt");
}

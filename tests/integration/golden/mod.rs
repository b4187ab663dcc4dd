//! The programs' exact output, compared with the transcripts in `fixtures/golden/`.

mod transcript;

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

fn plan_of_manifest_fields() {
    transcript::replay("plan-fields.txt");
}

fn plan_of_stock_flags() {
    transcript::replay("plan-flags.txt");
}

fn plan_of_modes() {
    transcript::replay("plan-modes.txt");
}

fn plan_refusals_and_warnings() {
    transcript::replay("plan-refusals.txt");
}

fn check_of_rules() {
    transcript::replay("check-rules.txt");
}

fn check_of_values() {
    transcript::replay("check-values.txt");
}

fn check_of_syntax_and_encodings() {
    transcript::replay("check-syntax.txt");
}

fn check_of_payloads() {
    transcript::replay("check-payloads.txt");
}

fn seed_images() {
    transcript::replay("seed.txt");
}

fn info_list_and_records() {
    transcript::replay("info.txt");
}

fn apply_of_edits() {
    transcript::replay("apply.txt");
}

fn starts() {
    transcript::replay("start.txt");
}

fn import_from_proxmox() {
    transcript::replay("proxmox.txt");
}

fn help() {
    transcript::replay("help.txt");
}

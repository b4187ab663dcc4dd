//! `sync`, its service and its timer, with the units of a real systemd.

use super::debian::{Guest, drop_in_from_manual};

const FOLDER: &str = "/etc/odorobo/vms";

/// The unit of `db/db-1.yml`.
const NESTED_UNIT: &str = "odorobo-vm@db:db-1";

pub fn sync_runs_vms_through_their_units() {
    let guest = Guest::boot();
    guest.run("dpkg -i /kit/vmm.deb /kit/ch-odorobo.deb");
    the_service_starts_and_enables_the_units(&guest);
    a_roll_leaves_each_vm_with_its_unit(&guest);
    a_stopped_vm_stays_down_at_the_next_boot(&guest);
    a_moved_manifest_gets_its_new_unit(&guest);
    a_pruned_vm_leaves_no_unit(&guest);
    the_timer_runs_the_service_after_a_pull(&guest);
}

fn the_service_starts_and_enables_the_units(guest: &Guest) {
    let verify = "systemd-analyze verify --man=no --recursive-errors=no odorobo-sync.service odorobo-sync.timer";
    assert_eq!(guest.run(verify), "");
    assert_eq!(guest.state_of("odorobo-sync.timer"), "inactive disabled");

    guest.run(&format!(
        "mkdir -p /etc/credstore {FOLDER}/db; cd {FOLDER}
         echo '#!/for-web-1' >/etc/credstore/odorobo.web-1.user-data
         echo 'desired: {{compute: {{vcpus: 1, memory_bytes: 64M}}, boot: {{kernel: /kit/tiny.elf}}}}' >shared.yaml
         echo '{{api_version: 1, extends: shared.yaml, desired: {{metadata: {{name: web-1}},
             cloud_init: {{user_data: {{credential: odorobo.web-1.user-data}}}}}}}}' >web-1.yaml
         echo '{{api_version: 1, extends: ../shared.yaml, desired: {{metadata: {{name: db-1}},
             storage: [{{id: data, size: 1MiB}}]}}}}' >db/db-1.yml
         systemctl start odorobo-sync || {{ journalctl -o cat -u odorobo-sync; exit 1; }}"
    ));
    assert_eq!(guest.state_of("odorobo-vm@web-1"), "active enabled");
    assert_eq!(guest.state_of(NESTED_UNIT), "active enabled");
    assert_has!(
        guest.run("journalctl --sync; journalctl -o cat -u odorobo-sync"),
        "db-1: started",
        "created /var/lib/odorobo/disks/"
    );
    // This takes the credential from the running unit.
    assert_eq!(
        guest.run(&format!("ch-odorobo sync {FOLDER}")),
        "2 VMs: 2 unchanged"
    );
}

fn a_roll_leaves_each_vm_with_its_unit(guest: &Guest) {
    let old_pid = guest.vmm_pid();
    guest.run(&format!(
        "sed -i s/64M/128M/ {FOLDER}/shared.yaml; systemctl start odorobo-sync"
    ));
    assert_eq!(
        guest.vmm_pid(),
        old_pid,
        "what is pending is no failure, and restarts nothing"
    );
    assert_has!(
        guest.run(&format!("ch-odorobo sync --restart {FOLDER}")),
        "web-1: restarted",
        "db-1: restarted"
    );
    assert_ne!(guest.vmm_pid(), old_pid);
    assert_eq!(guest.take_ending(), "success exited 0");
    assert_has!(
        guest.run(&format!(
            "systemctl reload {NESTED_UNIT}; journalctl --sync; journalctl -o cat -u {NESTED_UNIT}"
        )),
        "db-1 is up to date"
    );
}

fn a_stopped_vm_stays_down_at_the_next_boot(guest: &Guest) {
    let output = guest.run(&format!(
        "sed -i 's/desired: {{/&state: stopped, /' {FOLDER}/web-1.yaml; ch-odorobo sync {FOLDER}"
    ));
    assert_has!(output, "web-1: stopped");
    assert_eq!(guest.state_of("odorobo-vm@web-1"), "inactive disabled");
    assert_eq!(
        guest.run(&format!("ch-odorobo sync {FOLDER}")),
        "2 VMs: 2 unchanged"
    );
}

fn a_moved_manifest_gets_its_new_unit(guest: &Guest) {
    guest.run(&format!(
        "cd {FOLDER}; mv db/db-1.yml db/db-2.yaml; ch-odorobo sync --prune ."
    ));
    assert_eq!(guest.state_of(NESTED_UNIT), "active disabled");
    assert_eq!(guest.state_of("odorobo-vm@db:db-2"), "inactive enabled");
    guest.run(&format!(
        "sed -i s/128M/64M/ {FOLDER}/shared.yaml; ch-odorobo sync --restart {FOLDER}"
    ));
    assert_eq!(guest.state_of(NESTED_UNIT), "inactive disabled");
    assert_eq!(guest.state_of("odorobo-vm@db:db-2"), "active enabled");
}

fn a_pruned_vm_leaves_no_unit(guest: &Guest) {
    assert_has!(
        guest.run(&format!(
            "rm -r {FOLDER}/db; ch-odorobo sync --prune {FOLDER}"
        )),
        "db-1: pruned"
    );
    assert_eq!(guest.state_of("odorobo-vm@db:db-2"), "inactive disabled");
    assert_has!(guest.run("ls /var/lib/odorobo/disks/*"), "data.img");
}

/// The guest has no git, so a script stands in for it.
fn the_timer_runs_the_service_after_a_pull(guest: &Guest) {
    let drop_in = drop_in_from_manual("docs/sync.md", "pull");
    guest.run(&format!(
        "cd /etc/systemd/system; mkdir odorobo-sync.service.d odorobo-sync.timer.d
         echo '{drop_in}' >odorobo-sync.service.d/pull.conf
         printf '[Timer]\\nOnActiveSec=1\\nAccuracySec=1\\nRandomizedDelaySec=0\\n' >odorobo-sync.timer.d/soon.conf
         printf '#!/bin/sh\\nsed -i s/stopped/running/ {FOLDER}/web-1.yaml\\n' >/usr/bin/git; chmod +x /usr/bin/git
         systemctl daemon-reload; systemctl enable --now odorobo-sync.timer
         timeout 300 sh -c 'until systemctl -q is-active odorobo-vm@web-1; do sleep 1; done'"
    ));
    guest.run("dpkg --purge ch-odorobo");
    let timer_and_links = "systemctl is-active odorobo-sync.timer || :
        find /etc/systemd/system/*.wants -name 'odorobo*'";
    assert_eq!(guest.run(timer_and_links), "inactive");
}

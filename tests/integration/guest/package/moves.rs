//! `snapshot` and `migrate` with the units of a real systemd.
//!
//! The other host is a mount namespace of the guest, which has no systemd. A script takes the place
//! of ssh between the two.

use super::debian::{Guest, UNIT};

/// `away CMD` runs a command on the other host.
const SET_UP: &str = r#"dpkg -i /kit/vmm.deb /kit/ch-odorobo.deb
mkdir -p /etc/credstore
echo '#!/for-web-1' >/etc/credstore/odorobo.web-1.user-data
echo '{api_version: 1, desired: {metadata: {name: web-1}, vsock: {},
    compute: {vcpus: 1, memory_bytes: 64M}, boot: {kernel: /kit/tiny.elf},
    storage: [{id: data, uri: /srv/data.raw, size: 1MiB}],
    cloud_init: {user_data: {credential: odorobo.web-1.user-data}}}}' >/etc/odorobo/vms/web-1.yaml
sed -i 's/^Restart=no/RestartSec=1/' /etc/systemd/system/odorobo-vm@.service.d/test.conf
systemctl daemon-reload

systemd-run --unit away --service-type=exec -p TemporaryFileSystem='/run/odorobo:mode=700 /run/systemd /var/lib/odorobo:mode=700' sleep 1d
cd /usr/local/bin
cat >away <<END
#!/bin/sh
exec nsenter -m -t $(systemctl show -P MainPID away) env ODOROBO_STAND_IN=idle CREDENTIALS_DIRECTORY=/etc/credstore "\$@"
END
cat >ssh <<'END'
#!/bin/sh
[ -d /run/systemd/system ] && exec away ch-odorobo receive
exec nsenter -m -t 1 env -u CREDENTIALS_DIRECTORY ch-odorobo receive
END
chmod +x away ssh"#;

pub fn a_restored_or_migrated_vm_runs_in_its_unit() {
    let guest = Guest::boot();
    guest.run(SET_UP);
    guest.run(&format!("systemctl enable --now {UNIT}"));
    let first_mark = mark(&guest);

    guest.run("ch-odorobo snapshot create web-1 one --memory; ch-odorobo stop web-1");
    guest.run("ch-odorobo snapshot restore web-1 one");
    assert_runs_in_unit(&guest, &first_mark);

    guest.run("ch-odorobo migrate web-1 away --allow-old-vmm");
    assert_eq!(guest.state_of(UNIT), "inactive disabled");
    let start_fails = format!("if systemctl start {UNIT}; then exit 1; fi; systemctl stop {UNIT}");
    let refused = guest.run_with_log(&start_fails);
    assert_has!(refused, "has moved to away");

    guest.run("away ch-odorobo migrate web-1 home --allow-old-vmm");
    assert_runs_in_unit(&guest, &first_mark);
    guest.run(&format!("systemctl reload {UNIT}; systemctl stop {UNIT}"));
    assert_eq!(guest.take_ending(), "success exited 0");

    // Flags that a killed command has left mean nothing to a later start.
    guest.run(&format!(
        "echo --odorobo-incoming >/run/odorobo/unit-flags/web-1; systemctl start {UNIT}"
    ));
    assert_ne!(mark(&guest), first_mark);
}

/// The stand-in's `mark`, a random number that changes at each boot and stands for the guest's
/// memory.
fn mark(guest: &Guest) -> String {
    guest.run(
        "api=$(ch-odorobo info web-1 --field observed.api_socket)
         printf 'GET /api/v1/vm.info HTTP/1.1\\r\\n\\r\\n' | socat -t 30 - UNIX:$api | grep -o '\"mark\":[0-9]*'",
    )
}

#[track_caller]
fn assert_runs_in_unit(guest: &Guest, expected_mark: &str) {
    assert!(guest.state_of(UNIT).starts_with("active"));
    let observed = guest.observed();
    assert_eq!(observed["pid"], guest.vmm_pid());
    assert_eq!(observed["cloud_hypervisor_state"], "Running");
    assert_eq!(mark(guest), expected_mark);
}

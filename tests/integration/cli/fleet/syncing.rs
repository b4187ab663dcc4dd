//! What `sync` plans and does, and what it leaves alone.

use serde_json::{Value, json};

use super::folder::{SHARED, disk_of, statuses, write_fleet, write_vm};
use crate::cli::inspect::{record_path, state_contents, vm_id, vmm_pid};
use crate::cli::set_up::add_id;
use crate::rig::{Host, Random, Test, in_parallel};

pub fn tests() -> Vec<Test> {
    tests![
        []
        an_error_in_any_file_stops_it_before_any_change,
        one_failure_does_not_stop_the_others,
        it_refuses_what_a_start_only_warns_of,
        it_leaves_alone_what_it_cannot_read,
        labels_select_vms,
        several_at_once_do_not_collide,
        a_vmm_without_a_guest_is_started_anew;
        [Native]
        with_nothing_to_do_it_reads_each_file_once_and_writes_none,
        one_that_is_killed_is_finished_by_the_next;
        // These need hotplug, which the VMM limits on other architectures.
        [Native]
        it_starts_changes_and_stops,
        a_dry_run_lists_each_edit_and_changes_nothing,
        a_device_is_removed_only_with_unplug;
    ]
}

/// Each VM's name, action and result, from the JSON of a `sync` that exits with `code`.
fn results(host: &Host, flags: &str, code: i32) -> String {
    let output = host.cli("sync --json fleet").words(flags).exits(code);
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let mut vms = Vec::new();
    for vm in report["vms"].as_array().unwrap() {
        let words = ["name", "action", "result"].map(|key| vm[key].as_str().unwrap());
        vms.push(words.join(" "));
    }
    vms.join(", ")
}

fn it_starts_changes_and_stops() {
    let host = Host::idle();
    write_fleet(&host, "cloud_init: {user_data: '#!/a'}", &["a", "b"]);
    write_vm(&host, "c", "state: stopped");
    assert_eq!(
        results(&host, "", 0),
        "a start done, b start done, c none unchanged"
    );
    assert_eq!(
        host.cli("sync fleet").exits(0).text(),
        "3 VMs: 3 unchanged\n"
    );

    let pid = vmm_pid(&host, "a");
    write_vm(&host, "a", "storage: [{id: new, size: 1MiB}]");
    write_vm(&host, "b", "state: stopped");
    write_vm(&host, "c", "");
    assert_eq!(
        results(&host, "", 0),
        "a apply done, b stop done, c start done"
    );
    assert_eq!(statuses(&host), "a running, b stopped, c running");
    assert_has!(host.vm_info("a")["config"]["disks"], "new.img");

    host.edit(SHARED, "#!/a", "#!/b");
    assert_has!(
        host.cli("sync --dry-run fleet").exits(3).text(),
        "b: would change\n  reboot: cloud_init: `cloud_init` changed, for its next start\n"
    );
    assert_eq!(
        results(&host, "", 3),
        "a apply pending, b apply done, c apply pending"
    );
    assert_eq!(host.observed("a")["reboot_required"], true);
    assert_eq!(
        results(&host, "", 3),
        "a none pending, b none unchanged, c none pending"
    );
    assert_eq!(vmm_pid(&host, "a"), pid);

    // Only `sync` reads `state`.
    host.cli("run --detach b").ok();
    assert_eq!(host.cli("apply b").ok(), "b is up to date\n");
}

fn a_dry_run_lists_each_edit_and_changes_nothing() {
    let host = Host::idle();
    write_fleet(
        &host,
        r##"cloud_init: {user_data: "#cloud-config\nruncmd: [hunter1]"}"##,
        &["a", "b", "gone"],
    );
    host.cli("sync --dry-run fleet").exits(3);
    assert!(!host.path("state").exists());
    host.cli("sync fleet").ok();
    host.cli("sync --dry-run fleet").ok();
    host.cli("stop b").ok();

    host.command("rm fleet/gone.yaml").ok();
    host.edit(SHARED, "hunter1", "hunter2");
    host.edit(SHARED, "64MiB", "128MiB");
    write_vm(&host, "a", "compute: {vcpus: 2}\nplacement: {node: x}");
    write_vm(&host, "new", "storage: [{id: data, size: 1MiB}]");
    let before = state_contents(&host);
    let plan = host
        .cli("sync --dry-run --restart --prune fleet")
        .exits(3)
        .text();
    assert_has!(
        plan,
        "a: would restart\n  live: cpus: vCPUs: 1 -> 2\n",
        "  reboot: cloud_init: the seed changed\n",
        "  restart: memory: bytes: 67108864 -> 134217728\n",
        "  never: placement: `placement` changed\n",
        "have no effect (here: runcmd)",
        "b: would start\n  reboot: cloud_init",
        "  restart: memory: `compute.memory_bytes` changed\n",
        "gone: would prune\nnew: would start\n  note: sync creates ",
        "4 VMs: 4 to change\n"
    );
    assert!(!plan.contains("hunter"), "{plan}");
    assert_eq!(state_contents(&host), before);
    assert_eq!(statuses(&host), "a running, b stopped, gone running");
}

fn an_error_in_any_file_stops_it_before_any_change() {
    let host = Host::idle();
    write_fleet(&host, "", &["old"]);
    host.cli("sync fleet").ok();
    write_vm(&host, "old", "  labels: {a: b}\nstate: stopped");
    write_vm(&host, "new", "vsock: {guest_cid: 9}");
    let before = state_contents(&host);
    for (lines, message) in [
        ("vsock: [", "not valid YAML"),
        ("vsok: {}", "did you mean `vsock`"),
        ("cloud_init: {user_data: {file: absent}}", "cannot read"),
        (
            "vmm_args: [--restore, source_url=file:///a]",
            "would rewind",
        ),
        (
            "vsock: {guest_cid: 9}",
            "CID 9 is also used at fleet/new.yaml",
        ),
    ] {
        write_vm(&host, "z", lines);
        assert_has!(
            host.cli("sync fleet -l a=b").fails(),
            "fleet/z.yaml",
            message,
            "nothing was changed"
        );
    }
    assert_eq!(state_contents(&host), before);
    assert_eq!(statuses(&host), "old running");
}

fn one_failure_does_not_stop_the_others() {
    let host = Host::idle();
    write_fleet(&host, "", &["c"]);
    write_vm(&host, "a", "boot: {kernel: absent}");
    write_vm(&host, "b", "boot: {cmdline: refuse}");
    host.script(
        "picky",
        r#"case "$*" in *refuse*) echo no >&2; exit 1; esac; exec bin/cloud-hypervisor "$@""#,
    );
    let output = host
        .cli("sync fleet --jobs 1")
        .env("ODOROBO_VMM", host.path("bin/picky"))
        .fails();
    assert_has!(
        output,
        "a: cannot read the kernel",
        "b: VMM: no",
        "3 VMs: 1 changed, 2 failed"
    );
    assert_eq!(statuses(&host), "c running");
}

fn it_refuses_what_a_start_only_warns_of() {
    let host = Host::idle();
    write_fleet(&host, "storage: [{id: root, size: 1MiB}]", &["a"]);
    host.cli("sync fleet").ok();
    host.cli("stop --force a").ok();
    let disk = disk_of(&host, "a", 0);
    let refuses = |message: &str| {
        assert_has!(host.cli("sync --prune fleet").fails(), message);
        assert!(!statuses(&host).contains("running"));
    };

    host.edit("fleet/a.yaml", "name: a", "name: renamed");
    refuses("write the line `id: ");
    write_vm(&host, "a", "storage: [{id: root, uri: elsewhere}]");
    refuses("in place of");
    write_vm(&host, "a", "");
    host.edit(SHARED, "id: root", "id: renamed");
    refuses("this disk is new and blank, while the VM loses its disk");
    host.edit(SHARED, "id: renamed", "id: root");

    host.manifest(
        "other",
        &format!("storage: [{{id: root, uri: {}}}]", disk.display()),
    );
    host.register("other").ok();
    refuses("also belongs to the VM other");
    host.cli("rm other").ok();

    host.manifest("copy", "");
    add_id(&host, "copy.yaml", &vm_id(&host, "a"));
    assert_has!(host.cli("sync copy.yaml").fails(), "--adopt");

    std::fs::remove_file(&disk).unwrap();
    refuses("the disk that this VM had is gone");
    assert!(!disk.exists());
    host.cli("run --detach a").ok();
    host.cli("sync fleet").ok();
}

fn it_leaves_alone_what_it_cannot_read() {
    let host = Host::idle();
    write_fleet(&host, "", &["a", "b", "gone"]);
    host.cli("sync fleet").ok();
    host.cli("stop --force a").ok();
    host.cli("stop --force gone").ok();
    for vm in ["a", "gone"] {
        host.write(&record_path(&host, vm), "{");
    }
    host.command("rm fleet/gone.yaml").ok();
    // The VMM of `b` answers nothing that can be read.
    let socket = host.socket("b", "api");
    let aside = socket.with_extension("aside");
    std::fs::rename(&socket, &aside).unwrap();
    let listener = std::os::unix::net::UnixListener::bind(&socket).unwrap();
    std::thread::spawn(move || listener.incoming().for_each(drop));
    write_vm(&host, "b", "state: stopped");

    let before = state_contents(&host);
    let output = host.cli("sync --prune fleet").fails();
    std::fs::rename(&aside, &socket).unwrap();
    assert_has!(output, "is damaged", "b: failed", "3 VMs: 3 failed");
    assert_eq!(state_contents(&host), before);
    assert_eq!(host.observed("b")["status"], "running");
}

fn labels_select_vms() {
    let host = Host::idle();
    write_fleet(&host, "metadata: {labels: {site: x, role: web}}", &["a"]);
    write_vm(&host, "b", "  labels: {role: db}");
    assert_eq!(results(&host, "-l site=x -l role=db", 0), "b start done");
    assert_eq!(statuses(&host), "b running");
    assert_has!(
        host.cli("sync fleet -l role=wbe").exits(0).stderr,
        "no VM here has these labels"
    );
    host.cli("sync fleet -l role").exits(2);

    host.cli("sync fleet").ok();
    let listed = host.cli("list --json -l role=web").json();
    assert_eq!(listed.as_array().unwrap().len(), 1);
    assert_eq!(
        listed[0]["desired"]["metadata"]["labels"],
        json!({"site": "x", "role": "web"})
    );
}

fn a_device_is_removed_only_with_unplug() {
    let host = Host::idle();
    write_fleet(&host, "storage: [{id: root, size: 1MiB}]", &[]);
    write_vm(&host, "a", "storage: [{id: data, size: 1MiB}]");
    host.cli("sync fleet").ok();
    let disk = disk_of(&host, "a", 1);
    write_vm(&host, "a", "boot: {cmdline: new}");
    let pid = vmm_pid(&host, "a");
    assert_has!(
        host.cli("sync fleet --restart").exits(3).text(),
        "takes `sync --restart --unplug`"
    );
    write_vm(&host, "a", "");
    assert_has!(host.vm_info("a")["config"]["disks"], "data.img");
    host.cli("sync fleet --unplug").ok();
    assert!(!host.vm_info("a").to_string().contains("data.img"));
    assert_eq!(vmm_pid(&host, "a"), pid);
    assert!(disk.exists());
}

fn several_at_once_do_not_collide() {
    let host = Host::idle();
    write_fleet(
        &host,
        "vsock: {}\nstorage: [{id: root, size: 1MiB}]",
        &["a", "b", "c", "d"],
    );
    let outputs = in_parallel(4, |_| host.cli("sync fleet").ok());
    assert_eq!(outputs.concat().matches(": started").count(), 4);

    // Although the VMMs were started side by side, none has inherited the lock that marks another
    // VM as running.
    host.cli("stop --force a").ok();
    host.cli("stop --force c").ok();
    assert_eq!(
        statuses(&host),
        "a stopped, b running, c stopped, d running"
    );
}

fn a_vmm_without_a_guest_is_started_anew() {
    let host = Host::idle();
    write_fleet(&host, "vmm_args: [--no-shutdown]", &["a"]);
    write_vm(&host, "b", "boot: {start: false}");
    host.cli("sync fleet").ok();
    host.order("a", "vm.shutdown");
    assert_eq!(results(&host, "", 0), "a start done, b none unchanged");
    assert_eq!(host.vm_info("a")["state"], "Running");
}

fn with_nothing_to_do_it_reads_each_file_once_and_writes_none() {
    let host = Host::idle();
    write_fleet(
        &host,
        "cloud_init: {user_data: {file: user-data.yaml}}",
        &["a", "b", "c"],
    );
    host.write("fleet/shared/user-data.yaml", "#cloud-config\n{}");
    host.cli("sync fleet").ok();
    host.command(
        "strace -f -qq -o trace -e trace=openat,rename,renameat2,fsync ch-odorobo sync fleet",
    )
    .ok();
    let trace = host.read("trace");
    for file in ["base.yaml", "user-data.yaml", "/b.yaml"] {
        assert_eq!(trace.matches(file).count(), 1, "{file}: {trace}");
    }
    assert!(
        !trace.contains("rename") && !trace.contains("fsync"),
        "{trace}"
    );
}

/// strace kills `sync` at a system call that is chosen at random, from a fixed seed.
fn one_that_is_killed_is_finished_by_the_next() {
    const SYNC: &str = "ch-odorobo sync fleet --restart --prune --jobs 1";
    // Each system call, with how many of its first uses a kill is chosen from.
    const CALLS: [(&str, usize); 4] =
        [("rename", 6), ("fsync", 20), ("unlink", 30), ("sendto", 30)];
    let host = Host::idle();
    write_fleet(&host, "vsock: {}\nstorage: [{id: root, size: 1MiB}]", &[]);
    let state_in = |round: usize| {
        if round.is_multiple_of(2) {
            "running"
        } else {
            "stopped"
        }
    };
    // Each round restarts one VM, starts or stops another, adds a third, and prunes a fourth.
    let write_round = |round: usize| {
        write_vm(&host, "rolled", &format!("boot: {{cmdline: round{round}}}"));
        write_vm(&host, "toggled", &format!("state: {}", state_in(round)));
        write_vm(&host, &format!("only{round}"), "");
        if round > 0 {
            host.command(&format!("rm fleet/only{}.yaml", round - 1))
                .ok();
        }
    };
    write_round(0);
    host.command(SYNC).ok();

    let mut random = Random::new(18);
    let mut kills = 0;
    for round in 1..=24 {
        write_round(round);
        let (call, count) = CALLS[round % CALLS.len()];
        let injection = format!("inject={call}:signal=KILL:when={}", 1 + random.below(count));
        let strace = format!("strace -qq -o trace -e trace={call} -e {injection}");
        if host.command(&strace).words(SYNC).run().code.is_none() {
            kills += 1;
        }

        host.command(SYNC).ok();
        let toggled = state_in(round);
        assert_eq!(
            statuses(&host),
            format!("only{round} running, rolled running, toggled {toggled}"),
            "{injection}"
        );
        assert_eq!(
            host.vm_info("rolled")["config"]["payload"]["cmdline"],
            format!("round{round}")
        );
        assert_eq!(
            host.command(SYNC).ok(),
            "3 VMs: 3 unchanged\n",
            "{injection}"
        );
    }
    assert!(kills > 12, "{kills}");
}

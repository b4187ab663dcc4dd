# Checks a git repository out on each host, and makes the host match its folder of manifests there.
# docs/sync.md describes this.
#
#   ansible-playbook -i hosts.ini sync.yaml [--check] [-e '{"odorobo_flags": ["--restart", "--prune"]}']
- name: Keep each host in step with its manifests
  hosts: hypervisors
  gather_facts: false
  become: true
  # One host at a time, so that a roll which stops at a guest reaches no further host.
  serial: 1
  any_errors_fatal: true
  vars:
    checkout: "{{ odorobo_checkout | default('/etc/odorobo/vms') }}"
    folder: "{{ checkout }}/hosts/{{ inventory_hostname }}"
    flags: "{{ odorobo_flags | default([]) + (['--dry-run'] if ansible_check_mode else []) }}"

  tasks:
    # Under --check this changes nothing, so the dry run is of the files that the host has.
    - name: Check the manifests out
      ansible.builtin.git:
        repo: "{{ odorobo_repository }}"
        version: "{{ odorobo_version | default('main') }}"
        dest: "{{ checkout }}"
        umask: "077"

    - name: Make the host match them
      ansible.builtin.command:
        argv: "{{ ['ch-odorobo', 'sync', '--json'] + flags + ['--', folder] }}"
      check_mode: false
      register: sync
      # Exit code 3 means that a change is pending. After an error in a file, there is no JSON.
      failed_when: sync.rc not in [0, 3]
      changed_when: sync.stdout | length > 0 and (sync.stdout | from_json).changed

    - name: Show what has changed or is pending
      ansible.builtin.debug:
        msg: "{{ (sync.stdout | from_json).vms | rejectattr('result', 'eq', 'unchanged') | list }}"
      when: sync.changed or sync.rc == 3

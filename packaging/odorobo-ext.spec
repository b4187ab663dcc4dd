# `packaging/build srpm` makes both sources. With --define 'programs FOLDER', the two programs are
# taken from that folder, and nothing is compiled.

# The release profile strips the programs.
%global debug_package %{nil}
%global _build_id_links none

# RPM cannot divert another package's file. So the front end has a folder of its own, and a link that
# comes before /usr/bin on PATH, which is made only where that name is free.
%global own_folder /usr/libexec/odorobo
%global front_end %{own_folder}/cloud-hypervisor
%global path_link /usr/local/bin/cloud-hypervisor

Name:           odorobo-ext
Version:        0.1.0
Release:        1%{?dist}
Summary:        Cloud Hypervisor VMs from Odorobo manifests
# Ours, the crates' (LICENSE.dependencies lists them), and the statically linked C library's.
License:        Apache-2.0 AND MIT AND LGPL-2.1-or-later
Source0:        %{name}-%{version}.tar.gz
%if %{undefined programs}
Source1:        %{name}-%{version}-vendor.tar.gz
%endif
ExclusiveArch:  x86_64 aarch64 riscv64

BuildRequires:  cargo
BuildRequires:  gcc
BuildRequires:  glibc-static
BuildRequires:  rust >= 1.89
Requires:       coreutils
Requires:       sed
Requires(post): coreutils
Requires(postun): coreutils
Recommends:     cloud-hypervisor >= 52
Recommends:     passt
Recommends:     qemu-img
Suggests:       openssh-clients

%description
A front end that gives Cloud Hypervisor the flag --odorobo-manifest, with a
cloud-init seed that exists only in memory and a vsock CID leased from a host
registry; ch-odorobo, which manages such VMs; and a systemd unit to run them.

The VMM is installed separately, and none of its files is touched.

%prep
%setup -q
%if %{undefined programs}
tar -xf %{SOURCE1}
mkdir -p .cargo
cat >>.cargo/config.toml <<END
[source.crates-io]
replace-with = "vendored"
[source.vendored]
directory = "vendor"
END
%endif

%build
%if %{undefined programs}
programs=$(scripts/build --offline)
%endif
ln -s "%{?programs}%{!?programs:$programs}" programs

%install
packaging/stage programs %{buildroot} %{own_folder}
# Every staged file, and the folders that are ours alone.
find %{buildroot} -type d -path '%{buildroot}/*odorobo*' -printf '%%%%dir "/%%P"\n' \
    -o -type f -name 'LICENSE*' -printf '%%%%license "/%%P"\n' \
    -o -type f -printf '"/%%P"\n' >files

%check
programs/ch-odorobo --version | grep -Fx 'ch-odorobo %{version}'
programs/cloud-hypervisor --help 2>&1 | grep -F -e --odorobo-manifest

%post
if [ ! -e %{path_link} ] && [ ! -L %{path_link} ]; then
    ln -s %{front_end} %{path_link} || :
fi
# An upgrade restarts no VM: nothing of ours stays in a running VMM.
if [ -d /run/systemd/system ]; then
    systemd-tmpfiles --create odorobo-ext.conf || :
    systemctl daemon-reload || :
fi
%{own_folder}/check-path %{front_end} || :

%preun
# Without ch-odorobo, the units could no longer shut their guests down.
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then
    systemctl stop 'odorobo-vm@*.service' || :
fi

%postun
# The registry, /var/lib/odorobo, is no part of the package, and stays.
if [ "$1" = 0 ]; then
    if [ "$(readlink %{path_link})" = %{front_end} ]; then
        rm -f %{path_link} || :
    fi
    rm -f /etc/systemd/system/multi-user.target.wants/odorobo-vm@*.service || :
    if [ -d /run/systemd/system ]; then
        systemctl daemon-reload || :
    fi
fi

%files -f files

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

%global supported_vmm %{expand:
Cloud Hypervisor v53 or later is supported. v52 exposes a base image's old
data when an overlay's clusters are zeroed, and resolves a relative backing
path from the working folder.}

Name:           odorobo-ext
Version:        0.1.0
Release:        2%{?dist}
Summary:        Front end that gives Cloud Hypervisor Odorobo manifests
# Ours, the crates' (LICENSE.dependencies lists them), and the statically linked C library's.
License:        Apache-2.0 AND 0BSD AND MIT AND LGPL-2.1-or-later
Source0:        %{name}-%{version}.tar.gz
%if %{undefined programs}
Source1:        %{name}-%{version}-vendor.tar.gz
%endif
ExclusiveArch:  x86_64 aarch64 riscv64

BuildRequires:  cargo
BuildRequires:  gcc
BuildRequires:  glibc-static
BuildRequires:  rust >= 1.89
Requires:       ch-odorobo = %{version}-%{release}
Requires(post): coreutils
Requires(postun): coreutils
Recommends:     cloud-hypervisor >= 53

%description
A front end that gives a stock Cloud Hypervisor the flag --odorobo-manifest,
with a cloud-init seed that exists only in memory and a vsock CID leased from
a host registry. A host whose VMM has that flag needs only ch-odorobo.

The VMM is installed separately, and none of its files is touched.

Removing ch-odorobo shuts down the VMs that run as units. To keep it when you
remove this package, give dnf the option --noautoremove.
%{supported_vmm}

%package -n ch-odorobo
Summary:        Cloud Hypervisor VMs from Odorobo manifests
Requires:       coreutils
Requires(postun): coreutils
# odorobo-ext 0.1.0-1 had these files too. With Obsoletes, installing ch-odorobo alone would remove that
# package, and its removal shuts the VMs down.
Conflicts:      odorobo-ext < 0.1.0-2
Recommends:     cloud-hypervisor >= 53
Recommends:     /usr/bin/curl
Recommends:     passt
Recommends:     qemu-img
Suggests:       openssh-clients

%description -n ch-odorobo
ch-odorobo checks, starts, updates, reaches and removes the VMs that Odorobo
manifests describe, and the systemd unit odorobo-vm@.service runs them.

The VMM is installed separately, stock or patched, and none of its files is
touched.
%{supported_vmm}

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

%check
packaging/run programs/ch-odorobo --version | grep -Fx 'ch-odorobo %{version}'
packaging/run programs/cloud-hypervisor --help 2>&1 | grep -F -e --odorobo-manifest

%post
if [ ! -e %{path_link} ] && [ ! -L %{path_link} ]; then
    ln -s %{front_end} %{path_link} || :
fi
%{own_folder}/check-path %{front_end} || :

%postun
# VMs keep running, and their units stay enabled: both need only ch-odorobo.
if [ "$1" = 0 ] && [ "$(readlink %{path_link})" = %{front_end} ]; then
    rm -f %{path_link} || :
fi

%post -n ch-odorobo
# An upgrade restarts no VM: nothing of ours stays in a running VMM.
if [ -d /run/systemd/system ]; then
    systemd-tmpfiles --create odorobo-ext.conf || :
    systemctl daemon-reload || :
fi

%preun -n ch-odorobo
# Without ch-odorobo, the units could no longer shut their guests down.
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then
    systemctl stop odorobo-sync.timer odorobo-sync.service || :
    systemctl stop 'odorobo-vm@*.service' || :
fi

%postun -n ch-odorobo
# The registry, /var/lib/odorobo, is no part of the package, and stays.
if [ "$1" = 0 ]; then
    rm -f /etc/systemd/system/multi-user.target.wants/odorobo-vm@*.service || :
    rm -f /etc/systemd/system/timers.target.wants/odorobo-sync.timer || :
    if [ -d /run/systemd/system ]; then
        systemctl daemon-reload || :
    fi
fi

%files
%dir %{own_folder}
%{front_end}
%{own_folder}/check-path
%dir %{_datadir}/doc/odorobo-ext
%license %{_datadir}/doc/odorobo-ext/LICENSE*
%{_mandir}/man1/cloud-hypervisor-odorobo.1*

%files -n ch-odorobo
%{_bindir}/ch-odorobo
%dir %{own_folder}
%{own_folder}/unit
%dir %{_sysconfdir}/odorobo
%dir %{_sysconfdir}/odorobo/vms
%{_prefix}/lib/systemd/system/odorobo-sync.service
%{_prefix}/lib/systemd/system/odorobo-sync.timer
%{_prefix}/lib/systemd/system/odorobo-vm@.service
%{_prefix}/lib/tmpfiles.d/odorobo-ext.conf
%{_datadir}/odorobo
%{_datadir}/bash-completion/completions/ch-odorobo
%{_datadir}/fish/vendor_completions.d/ch-odorobo.fish
%{_datadir}/zsh/site-functions/_ch-odorobo
%dir %{_datadir}/doc/ch-odorobo
%license %{_datadir}/doc/ch-odorobo/LICENSE*
%{_datadir}/doc/ch-odorobo/README.md
%{_datadir}/doc/ch-odorobo/docs
%{_datadir}/doc/ch-odorobo/examples
%{_mandir}/man1/ch-odorobo*.1*

#!/bin/sh
# Builds the Debian cloud image of `make test-guest` into the given directory:
# disk.img, an ext4 file system without a partition table, and vmlinuz.
# It does nothing if this very script has built what is there.
#
# The packages come from the Debian mirror that apt uses here, or from
# VIRT_GUEST_MIRROR. They are installed only into the image.
set -eu

suite=trixie
# Debian's own cloud images set up the network with netplan and systemd too.
packages=linux-image-cloud-amd64,tiny-initramfs,systemd-sysv,udev,dbus,systemd-resolved,netplan.io,iproute2
packages=$packages,cloud-init,openssh-server,sudo
PATH=$PATH:/usr/sbin:/sbin

fail() {
	echo "guest-image: $*" >&2
	exit 1
}

# configure ROOT leaves out what only costs time in an emulator.
configure() {
	cat >"$1/etc/cloud/cloud.cfg.d/90-test.cfg" <<-END
		datasource_list: [NoCloud, ConfigDrive]
		ssh_genkeytypes: [ed25519]
		resize_rootfs: false
		growpart: {mode: "off"}
		locale: false
	END
	for unit in apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer e2scrub_all.timer e2scrub_reap.service \
		fstrim.timer getty.target ldconfig.service sshd-keygen.service systemd-journal-catalog-update.service; do
		ln -sf /dev/null "$1/etc/systemd/system/$unit"
	done
	echo '/dev/nvme0n1 / ext4 defaults 0 0' >"$1/etc/fstab"
	echo unconfigured >"$1/etc/hostname"
	echo '127.0.0.1 localhost' >"$1/etc/hosts"
	ln -sf ../run/systemd/resolve/stub-resolv.conf "$1/etc/resolv.conf"
	rm -rf "$1"/etc/ssh/ssh_host_* "$1"/var/cache/apt/* "$1"/var/lib/apt/lists/*
}

# pack ROOT writes ROOT/disk.img. It works on a copy, since /proc and /dev are mounted below ROOT.
pack() {
	copy=$(mktemp -d)
	trap 'rm -rf "$copy"' EXIT
	cp -ax "$1/." "$copy"
	configure "$copy"
	mke2fs -q -t ext4 -d "$copy" "$1/disk.img" 1G
	cp "$1"/boot/vmlinuz-* "$1/kernel"
}

build() {
	cmp -s "$0" "$1/built-by" && return
	for need in mmdebstrap:mmdebstrap mke2fs:e2fsprogs; do
		command -v "${need%:*}" >/dev/null || fail "${need%:*} is missing. Install Debian's package ${need#*:}."
	done
	# shellcheck disable=SC2016 # apt expands the field.
	mirror=${VIRT_GUEST_MIRROR:-$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1)}
	[ -n "$mirror" ] || fail "apt knows no Debian mirror. Run apt-get update, or set VIRT_GUEST_MIRROR."

	echo "Building a Debian $suite image. This takes a few minutes." >&2
	rm -rf "$1.new"
	mkdir -p "$1.new"
	# Without root, the hooks run as a user who may not read this file, so they get a copy.
	# shellcheck disable=SC2016 # mmdebstrap passes the root as $1.
	mmdebstrap --variant=apt --architectures=amd64 --include="$packages" \
		--dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
		--customize-hook="upload '$0' /tmp/guest-image.sh" \
		--customize-hook='sh "$1/tmp/guest-image.sh" --pack "$1"' \
		--customize-hook="download /disk.img '$1.new/disk.img'" \
		--customize-hook="download /kernel '$1.new/vmlinuz'" \
		"$suite" /dev/null "$mirror"
	cp "$0" "$1.new/built-by"
	rm -rf "$1"
	mv "$1.new" "$1"
}

case ${1:-} in
'') fail "usage: $0 DIRECTORY" ;;
--pack) pack "$2" ;;
*) build "$1" ;;
esac

#!/bin/sh
# Fetches the independent programs that the tests check our output with. It
# needs no root, writes only below .cache, and does nothing when all is there.
#
#   .cache/bin         blkid, isoinfo and xmllint
#   .cache/cloud-init  the cloud-init package, unpacked and used only as a library
#   .cache/venv        Python with tools/requirements.txt
set -eu

root=$(cd "$(dirname "$0")/.." && pwd)
cache=$root/.cache
requirements=$root/tools/requirements.txt
PATH=$PATH:/usr/sbin:/sbin
mkdir -p "$cache/bin"

say() { echo "testdeps: $*" >&2; }
have() { command -v "$1" >/dev/null 2>&1; }
have_apt() { have apt-get && have dpkg; }

# private_apt keeps its package lists in the cache, since updating the system's takes root.
private_apt() {
	mkdir -p "$cache/apt/lists/partial" "$cache/apt/cache/archives/partial"
	apt-get -qq -o "Dir::State::Lists=$cache/apt/lists" -o "Dir::Cache=$cache/apt/cache" \
		-o "APT::Sandbox::User=$(id -un)" "$@"
}

# unpack DIR PACKAGE... downloads the packages and extracts them into DIR, without installing them.
unpack() (
	dir=$1
	shift
	downloads=$(mktemp -d "$cache/debs.XXXXXX") || exit
	trap 'rm -rf "$downloads"' EXIT
	cd "$downloads" || exit
	if ! apt-get -qq -o "APT::Sandbox::User=$(id -un)" download "$@" 2>/dev/null; then
		private_apt update && private_apt download "$@" || exit
	fi
	for deb in ./*.deb; do
		dpkg -x "$deb" "$dir" || exit
	done
)

# program NAME PACKAGE... provides .cache/bin/NAME, from the system if it has the program.
program() {
	name=$1
	shift
	[ -x "$cache/bin/$name" ] && return
	if have "$name"; then
		ln -sf "$(command -v "$name")" "$cache/bin/$name"
		return
	fi
	if ! have_apt; then
		say "$name is missing and there is no apt to fetch it; the tests that need it will be skipped"
		return
	fi
	say "fetching $name"
	unpack "$cache/debian" "$@"
	ln -sf "../$(cd "$cache" && find debian -type f -name "$name" -path '*bin/*' | head -n 1)" "$cache/bin/$name"
}

cloud_init() {
	library=usr/lib/python3/dist-packages/cloudinit
	[ -d "$cache/cloud-init/$library" ] && return
	if ! have_apt; then
		say "there is no apt to fetch cloud-init; the tests that need it will be skipped"
		return
	fi
	say "fetching cloud-init"
	rm -rf "$cache/cloud-init" "$cache/cloud-init.new"
	unpack "$cache/cloud-init.new" cloud-init
	# Newer releases keep the library in a package of its own.
	[ -d "$cache/cloud-init.new/$library" ] || unpack "$cache/cloud-init.new" cloud-init-base
	mv "$cache/cloud-init.new" "$cache/cloud-init"
}

venv() {
	python=$cache/venv/bin/python
	stamp=$cache/venv/requirements.txt
	[ -x "$python" ] && cmp -s "$requirements" "$stamp" && return
	if ! have python3; then
		say "python3 is missing; the tests that need it will be skipped"
		return
	fi
	say "installing tools/requirements.txt"
	if ! "$python" -m pip --version >/dev/null 2>&1 && ! python3 -m venv --clear "$cache/venv" >/dev/null 2>&1; then
		# Debian ships venv's own copy of pip apart, in a package that is often absent.
		python3 -m venv --clear --without-pip "$cache/venv"
		unpack "$cache/debian" python3-pip-whl
		wheel=$(find "$cache/debian" -name 'pip-*.whl' | head -n 1)
		"$python" "$wheel/pip" install --quiet --no-index "$wheel"
	fi
	"$python" -m pip install --quiet --disable-pip-version-check --requirement "$requirements"
	cp "$requirements" "$stamp"
}

program blkid util-linux
program isoinfo genisoimage
program xmllint libxml2-utils
cloud_init
venv

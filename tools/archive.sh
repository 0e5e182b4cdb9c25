#!/bin/sh
# archive.sh DIR/PROGRAM-vVERSION-OS-ARCH.tar.gz BUILD-COMMAND...
# Builds the program that the archive's name asks for, and packs it as Pulumi expects a plugin.
set -eu

archive=$1
shift
name=$(basename "$archive" .tar.gz)
program=${name%-v[0-9]*}
arch=${name##*-}
os=${name%-*}
os=${os##*-}

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
# Given a directory, Go names the program itself, with .exe for Windows.
GOOS=$os GOARCH=$arch "$@" -o "$stage/" "./provider/cmd/$program"
cp LICENSE README.md "$stage"
mkdir -p "$(dirname "$archive")"
(cd "$stage" && tar -czf - -- *) >"$archive"

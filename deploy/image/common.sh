# shellcheck shell=bash
# What the image's scripts share. They source this file.

set -euo pipefail
shopt -s inherit_errexit

# The order of file names and the modes of new files must not depend on who builds.
export LC_ALL=C
umask 022

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd -P)
checkout=$(cd "$here/../.." && pwd -P)

fail() {
  echo "${0##*/}: $*" >&2
  exit 1
}

need_programs() {
  local program
  for program in "$@"; do
    command -v "$program" >/dev/null || fail "$program is not on PATH; docs/install.md lists what the image needs"
  done
}

need_commit() {
  [[ -e $checkout/.git ]] || fail "$checkout is not a git checkout, and the image takes its time from the commit"
  git -C "$checkout" rev-parse --verify HEAD >/dev/null || fail "git can't read the commit of $checkout"
}

# Checks that the archive can be written, and makes its folder.
prepare_output() {
  [[ ! -d $1 ]] || fail "$1 is a folder, but the output is a file"
  mkdir -p -- "$(dirname -- "$1")" || fail "can't make the folder of $1"
}

# Sets $work to a folder that goes when the script ends.
make_work_folder() {
  work=$(mktemp --directory)
  trap 'rm -rf "$work"' EXIT
}

# In seconds since 1970.
commit_time() {
  git -C "$checkout" log -1 --no-show-signature --format=%ct
}

# Writes a folder to a tar file that shows nothing of the user, the clock or the file system.
write_tar() {
  local folder=$1 file=$2 time
  time=$(commit_time)
  TAR_OPTIONS='' tar --create --force-local --file "$file" --directory "$folder" --format=ustar --sort=name \
    --mtime="@$time" --owner=0 --group=0 --numeric-owner --mode='a-st,u=rwX,go=rX' .
}

# Writes an OCI layout with one entry to an archive, and prints that entry's digest.
write_archive() {
  local layout=$1 archive=$2
  write_tar "$layout" "$archive"
  jq --raw-output '.manifests[0].digest' "$layout/index.json"
}

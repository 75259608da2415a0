package podshell

import "time"

// DataLink leads to the directory that holds a volume's present files, as on a kubelet. Such a
// directory is called a generation.
const DataLink = "..data"

// Generation returns a name for a new generation. Later ones sort after earlier ones, whatever
// the caller appends.
func Generation(now time.Time) string { return ".." + now.UTC().Format("2006_01_02_15_04_05.000000") }

// Publish defines the shell function "publish NAME [keep]", for a script that has "set -e".
// In a volume's directory, it makes the files of the generation NAME the volume's, all at once.
//
// Each file is reached by a link through ..data. An entry that is no link is a mount point, or
// holds one. It stays, and if it is a directory the links go inside it.
//
// Without "keep", the other generations are removed. The script of a call that was given up may
// still run, so it spares those that [Generation] named later, and fails once its own is gone.
const Publish = `relink() (
  for f in "$1"* "$1".[!.]* ${2:+"$1"..?*}; do
    if [ -L "$f" ]; then [ -e "$f" ] || rm "$f"; elif [ -d "$f" ]; then relink "$f/" "../$2"; fi
  done
  dir=..data/${1#./}
  for f in "$dir"* "$dir".[!.]* "$dir"..?*; do
    if [ -e "$f" ] && [ ! -e "$1${f##*/}" ]; then ln -s "$2$f" "$1${f##*/}"; fi
  done
)
publish() (
  [ -d "$1" ]
  ln -sfn "$1" "..data_tmp$$"
  mv -T "..data_tmp$$" ..data
  relink ./ ""
  [ "${2-}" != keep ] || exit 0
  later=
  for f in ..?*; do
    case $f in
    ..data | ..data_tmp*) ;;
    "$1") later=yes ;;
    ..[0-9][0-9][0-9][0-9]_*) [ -n "$later" ] || rm -rf "$f" ;;
    *) rm -rf "$f" ;;
    esac
  done
)
`

// SwapName is the $0 of [Swap]'s script, by which a stand-in without a shell knows it.
const SwapName = "podbridge-swap"

// Swap returns the command that publishes a generation which is in the volume's directory
// already. Older ones are kept for a container that has a directory of theirs mounted.
func Swap(volumeDir, generation string, keepOlder bool) []string {
	older := "drop"
	if keepOlder {
		older = "keep"
	}
	return []string{"sh", "-c", "set -eu\n" + Publish + `cd "$1"; publish "$2" "$3"`, SwapName, volumeDir, generation, older}
}

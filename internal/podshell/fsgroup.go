package podshell

// FSGroup defines two functions that each take a volume's directory and a group, and give the one
// to the other as a kubelet does. They are named after the values of fsGroupChangePolicy.
//
// The root changes last, so that OnRootMismatch finishes a run that was cut short. A kubelet too
// passes over a file that it can't change, such as one that another pod has just removed.
const FSGroup = `Always() {
  find "$1" -xdev -mindepth 1 ! -group "$2" -exec chgrp -h "$2" {} + || true
  find "$1" -xdev -mindepth 1 -type d ! -perm -2770 -exec chmod ug+rwx,g+s {} + || true
  find "$1" -xdev -mindepth 1 ! -type d ! -type l ! -perm -660 -exec chmod ug+rw {} + || true
  chgrp "$2" "$1"
  chmod ug+rwx,g+s "$1"
}
OnRootMismatch() {
  if [ -z "$(find "$1" -maxdepth 0 -group "$2" -perm -2770)" ]; then Always "$1" "$2"; fi
}
`

// FSGroupFunction returns the function of [FSGroup] for a pod's policy.
func FSGroupFunction(onRootMismatch bool) string {
	if onRootMismatch {
		return "OnRootMismatch"
	}
	return "Always"
}

// GiveToGroup returns the command that runs a function of [FSGroup] on each directory.
func GiveToGroup(function, group string, dirs ...string) []string {
	const script = "set -eu\n" + FSGroup + `policy=$1 group=$2; shift 2; for dir; do "$policy" "$dir" "$group"; done`
	return append([]string{"sh", "-c", script, "podbridge-fsgroup", function, group}, dirs...)
}

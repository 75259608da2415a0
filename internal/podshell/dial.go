package podshell

import (
	"cmp"
	"strconv"
	"time"
)

// DialName is the $0 of [Dial]'s script, by which a stand-in without a shell knows it. The
// arguments are the timeout in seconds, the host, the port and relayScript.
const DialName = "podbridge-dial"

// dialScript runs relayScript once the port has accepted.
const dialScript = `exec 4<&0 5>&1; exec nc -w "$1" "$2" "$3" -e sh -c "$4"`

// relayScript has the socket as its input and output. It writes "+", and then carries bytes both
// ways until either side closes. It waits for its children, since a sandbox may reap no orphans.
// BusyBox's cat would not do: it uses sendfile, which locks the output pipe against its reader
// while it waits for more input.
const relayScript = `exec 6<&0 2>/dev/null
trap 'ended=1; kill $up $down' CHLD
printf + >&5
dd bs=32768 <&4 & up=$!
dd bs=32768 <&6 >&5 & down=$!
[ -z "$ended" ] || kill $up $down
until wait; do :; done
exit 0`

// longestDial is for a call without a timeout. Linux gives up at about the same time.
const longestDial = 2 * time.Minute

// Dial returns the command that connects to a port. It writes "+" once the port has accepted, and
// then relays its input and output. If the port refuses or does not answer, its exit code is 1.
func Dial(host string, port int32, timeout time.Duration) []string {
	seconds := (cmp.Or(max(0, timeout), longestDial) + time.Second - 1) / time.Second
	return []string{"sh", "-c", dialScript, DialName, strconv.Itoa(int(seconds)), host, strconv.Itoa(int(port)), relayScript}
}

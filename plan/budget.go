package plan

import (
	"strconv"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/units"
)

// The limits on one pod. An ordinary pod can't come near them: Linux starts no process
// with more than 6 MiB of env and arguments, and an object holds at most 1 MiB.
const (
	maxTextBytes  = 32 * units.MiB
	maxFileBytes  = 128 * units.MiB
	maxLoginBytes = 8 * units.MiB
	// entryBytes is counted for each variable, argument, gap and login on top of its
	// content, and fileBytes for each file, so that their number is bounded too.
	entryBytes = 64
	fileBytes  = 1024
)

// A budget bounds the total size of something in a pod.
type budget struct {
	what        string
	limit, used int64
}

// spend reports whether n more bytes fit. The first field that does not fit is refused,
// and nothing fits after that.
func (b *builder) spend(from *budget, f *Field, n int) bool {
	if b.tooLarge {
		return false
	}
	from.used += int64(n)
	if from.used <= from.limit {
		return true
	}
	b.tooLarge = true
	b.report(f, podbridge.Refused, podbridge.CodeTooLarge,
		"With this, the pod's "+from.what+" pass the limit of "+strconv.FormatInt(from.limit/units.MiB, 10)+" MiB. Make them smaller.")
	return false
}

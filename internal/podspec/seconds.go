package podspec

import "time"

// Seconds converts a pod's grace period or deadline without overflow: anything over a century is a century.
func Seconds(n int64) time.Duration {
	const century = 100 * 365 * 24 * 60 * 60
	return time.Duration(min(max(n, 0), century)) * time.Second
}

package backend

import "time"

// RetryPolicy says how a client repeats a call that failed with
// podbridge.ErrTransient. Delays double from MinDelay to MaxDelay, each moved by up
// to half at random; a server's Retry-After takes their place. The caller's context
// bounds all of it. The zero value is the default policy.
type RetryPolicy struct {
	// Attempts is the most tries of one call; 1 turns retries off. The default is 5.
	Attempts int
	// MinDelay is the first delay. The default is 200 ms.
	MinDelay time.Duration
	// MaxDelay is the longest delay. The default is 10 s.
	MaxDelay time.Duration
	// Timeout bounds each try, so that a server that hangs is tried again. It does
	// not apply to streams. The default is 30 s.
	Timeout time.Duration
}

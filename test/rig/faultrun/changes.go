package faultrun

import (
	"math/rand/v2"
	"sync"

	"github.com/podbridge/podbridge"
)

// A mishap is what becomes of a change on its way from the client to the provider.
type mishap string

const (
	lost     mishap = "lost"
	late     mishap = "late"
	repeated mishap = "repeated"
	// mishapOdds is how many changes come to one mishap of each kind.
	mishapOdds = 30
)

// A changeMangler loses, delays and repeats the changes that a backend.ChangeReader names.
type changeMangler struct {
	mu   sync.Mutex
	rand *rand.Rand
	// held go out with a later answer.
	held   []podbridge.Identity
	counts map[mishap]int
}

func newChangeMangler(seed uint64) *changeMangler {
	return &changeMangler{rand: rand.New(rand.NewPCG(seed, 2)), counts: map[mishap]int{}}
}

func (m *changeMangler) mangle(named []podbridge.Identity) (passed []podbridge.Identity) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.rand.IntN(4) == 0 {
		passed, m.held = m.held, nil
	}
	for _, id := range named {
		switch m.rand.IntN(mishapOdds) {
		case 0:
			m.counts[lost]++
		case 1:
			m.counts[late]++
			m.held = append(m.held, id)
		case 2:
			m.counts[repeated]++
			passed, m.held = append(passed, id), append(m.held, id)
		default:
			passed = append(passed, id)
		}
	}
	return passed
}

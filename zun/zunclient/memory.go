package zunclient

import (
	"maps"
	"sync"
)

// A memory holds what the client has learnt of workloads, by UUID. None of it is needed
// after a restart.
type memory[T any] struct {
	mu     sync.Mutex
	byUUID map[string]T
}

func (m *memory[T]) get(uuid string) (T, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	value, ok := m.byUUID[uuid]
	return value, ok
}

// update changes a value, which starts as zero, and returns the result.
func (m *memory[T]) update(uuid string, change func(*T)) T {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.byUUID == nil {
		m.byUUID = map[string]T{}
	}
	value := m.byUUID[uuid]
	change(&value)
	m.byUUID[uuid] = value
	return value
}

// uuids returns the set of all that is remembered. A list takes it first, and then forgets
// those that it did not find, which spares what was learnt while it ran.
func (m *memory[T]) uuids() map[string]bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	set := make(map[string]bool, len(m.byUUID))
	for uuid := range m.byUUID {
		set[uuid] = true
	}
	return set
}

func (m *memory[T]) forget(uuids map[string]bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.byUUID, func(uuid string, _ T) bool { return uuids[uuid] })
}

package cuda

import "sync"

// shared holds what several programs use, for as long as any does.
type shared[K comparable, V any] struct {
	free    func(V) error
	mu      sync.Mutex
	entries map[K]*sharedEntry[V]
}

type sharedEntry[V any] struct {
	get   func() (V, error)
	users int
}

func newShared[K comparable, V any](free func(V) error) *shared[K, V] {
	return &shared[K, V]{free: free, entries: map[K]*sharedEntry[V]{}}
}

// acquire returns the value for key, which only its first user creates. Unless it fails, the caller must release it.
func (s *shared[K, V]) acquire(key K, create func() (V, error)) (V, error) {
	s.mu.Lock()
	entry := s.entries[key]
	if entry == nil {
		entry = &sharedEntry[V]{get: sync.OnceValues(create)}
		s.entries[key] = entry
	}
	entry.users++
	s.mu.Unlock()
	value, err := entry.get()
	if err != nil {
		s.leave(key)
	}
	return value, err
}

// retain is acquire for a key that the caller holds already.
func (s *shared[K, V]) retain(key K) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.entries[key].users++
}

func (s *shared[K, V]) release(key K, value V) error {
	if s.leave(key) {
		return s.free(value)
	}
	return nil
}

func (s *shared[K, V]) leave(key K) (last bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	entry := s.entries[key]
	if entry.users--; entry.users == 0 {
		delete(s.entries, key)
	}
	return entry.users == 0
}

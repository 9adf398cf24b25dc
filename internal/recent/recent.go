// Package recent is a cache of what was used last.
package recent

import lru "github.com/hashicorp/golang-lru/v2"

// Cache is safe for concurrent use. All share one form of [lru.Cache], since each
// further form would add 30 kB to the binary.
type Cache[K comparable, V any] struct{ entries *lru.Cache[any, any] }

// New returns a Cache of at most size entries.
func New[K comparable, V any](size int) Cache[K, V] {
	entries, _ := lru.New[any, any](size) // Fails only for a size below 1.
	return Cache[K, V]{entries}
}

// Get counts as a use.
func (c Cache[K, V]) Get(key K) (V, bool) { return as[V](c.entries.Get(key)) }

// Peek does not count as a use.
func (c Cache[K, V]) Peek(key K) (V, bool) { return as[V](c.entries.Peek(key)) }

// Add replaces any entry of the key. If the Cache is full, the one that was used longest ago goes.
func (c Cache[K, V]) Add(key K, value V) { c.entries.Add(key, value) }

// PeekOrAdd adds the value only if it finds no other.
func (c Cache[K, V]) PeekOrAdd(key K, value V) (other V, found bool) {
	entry, found, _ := c.entries.PeekOrAdd(key, value)
	return as[V](entry, found)
}

// Remove does nothing if there is no entry.
func (c Cache[K, V]) Remove(key K) { c.entries.Remove(key) }

// Len counts the entries.
func (c Cache[K, V]) Len() int { return c.entries.Len() }

func as[V any](entry any, found bool) (V, bool) {
	value, _ := entry.(V)
	return value, found
}

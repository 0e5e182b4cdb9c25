package collections

import (
	"iter"
	"sync"
)

// A Table is a map that is safe for concurrent use. The zero value is ready.
type Table[K comparable, V any] struct{ entries sync.Map }

// Set stores a value.
func (t *Table[K, V]) Set(key K, value V) { t.entries.Store(key, value) }

// SetIfNew keeps any earlier value, and returns the one that stands.
func (t *Table[K, V]) SetIfNew(key K, value V) V {
	first, _ := t.entries.LoadOrStore(key, value)
	return first.(V)
}

// Lookup returns the value of a key, and whether it has one.
func (t *Table[K, V]) Lookup(key K) (V, bool) {
	stored, found := t.entries.Load(key)
	value, _ := stored.(V)
	return value, found
}

// Get returns the value of a key, or the zero value.
func (t *Table[K, V]) Get(key K) V {
	value, _ := t.Lookup(key)
	return value
}

// All goes through the entries, in no order.
func (t *Table[K, V]) All() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		t.entries.Range(func(key, value any) bool { return yield(key.(K), value.(V)) })
	}
}

// A Set holds keys, and is safe for concurrent use. The zero value is ready.
type Set[K comparable] struct{ table Table[K, bool] }

// Add puts a key in the set.
func (s *Set[K]) Add(key K) { s.table.Set(key, true) }

// Has reports whether a key is in the set.
func (s *Set[K]) Has(key K) bool { return s.table.Get(key) }

package policy

import (
	"slices"
	"strings"
)

// Names finds the entry for a name. A key is an exact name, or ends in "*" and then matches
// every name that starts like it. Exact wins, then the longest. The zero Names is empty.
type Names[T any] struct {
	exact, prefixes map[string]T
	// lengths are those of the prefixes, longest first.
	lengths []int
}

// NewNames indexes entries.
func NewNames[T any](entries map[string]T) Names[T] {
	var names Names[T]
	for key, entry := range entries {
		if prefix, isPattern := strings.CutSuffix(key, "*"); isPattern {
			put(&names.prefixes, prefix, entry)
			names.lengths = append(names.lengths, len(prefix))
		} else {
			put(&names.exact, key, entry)
		}
	}
	slices.SortFunc(names.lengths, func(a, b int) int { return b - a })
	names.lengths = slices.Compact(names.lengths)
	return names
}

// Find returns the entry that applies. None does to an empty name.
func (n Names[T]) Find(name string) (entry T, found bool) {
	if name == "" {
		return entry, false
	}
	entry, found = n.exact[name]
	for _, length := range n.lengths {
		if !found && length <= len(name) {
			entry, found = n.prefixes[name[:length]]
		}
	}
	return entry, found
}

// put makes a map at its first entry. Most of a policy's stay empty, and with a thousand callers
// the collector would spend its time on them.
func put[T any](into *map[string]T, key string, value T) {
	if *into == nil {
		*into = map[string]T{}
	}
	(*into)[key] = value
}

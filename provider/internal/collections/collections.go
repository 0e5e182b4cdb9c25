// Package collections has the few operations on lists and maps that the standard library lacks.
package collections

import (
	"maps"
	"slices"
)

// CopyMap returns a copy that can be written to, even of a nil map.
func CopyMap[M ~map[string]V, V any](m M) M {
	out := make(M, len(m))
	maps.Copy(out, m)
	return out
}

// With returns the list with the element in it once.
func With[T comparable](list []T, element T) []T {
	if slices.Contains(list, element) {
		return list
	}
	return append(list, element)
}

// Without returns a copy of the list that lacks the element.
func Without(list []string, element string) []string {
	return slices.DeleteFunc(slices.Clone(list), func(other string) bool { return other == element })
}

package wire

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"
)

// Plural words a count for a message, as in "1 attempt" and "2 attempts".
func Plural[N int | int64 | uint64](count N, noun string) string {
	if count != 1 {
		noun = english.PluralWord(2, noun, "")
	}
	return fmt.Sprint(count, " ", noun)
}

// Join words a list for a message, as in "GET, POST".
func Join[T any](items []T) string {
	words := make([]string, len(items))
	for i, item := range items {
		words[i] = fmt.Sprint(item)
	}
	return strings.Join(words, ", ")
}

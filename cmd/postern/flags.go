package main

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

// timeInto reads a flag that is a time with its zone, a date in UTC, or an age.
func timeInto(into *time.Time) func(string) error {
	return func(text string) (err error) {
		text = strings.TrimSpace(text)
		if age, err := time.ParseDuration(strings.ToLower(text)); err == nil && age > 0 {
			*into = time.Now().Add(-age)
			return nil
		}
		for _, layout := range []string{time.RFC3339, time.DateOnly} {
			*into, err = time.Parse(layout, strings.ToUpper(strings.Replace(text, " ", "T", 1)))
			if err == nil {
				return nil
			}
		}
		return errors.New("must be a time with its zone (2026-12-25T20:00:00Z), a date (2026-12-25) or an age (24h)")
	}
}

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }

// refuseBlanks is a command's PreRunE. An empty id or --org, perhaps an unset variable, must not pass for all.
func refuseBlanks(cmd *cobra.Command, ids []string) error {
	if org := cmd.Flag("org"); org.Changed && isBlank(org.Value.String()) {
		return errors.New("--org: is empty; name the organization")
	}
	if slices.ContainsFunc(ids, isBlank) {
		return errors.New("an id is empty")
	}
	return nil
}

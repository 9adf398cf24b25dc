package main

import (
	"cmp"
	"encoding/json"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
)

func printJSON[T any](cmd *cobra.Command, document T) error {
	encoder := json.NewEncoder(cmd.OutOrStdout())
	encoder.SetEscapeHTML(false)
	return encoder.Encode(document)
}

// newTable aligns the cells between tabs, once it is flushed.
func newTable(out io.Writer) *tabwriter.Writer { return tabwriter.NewWriter(out, 0, 0, 2, ' ', 0) }

// cell keeps text that a tenant chose from steering a terminal or passing for
// two columns.
func cell[Text ~string](text Text) string {
	if text == "-" || strings.ContainsFunc(string(text), func(r rune) bool {
		return r == ' ' || r == '"' || !strconv.IsPrint(r)
	}) {
		return strconv.Quote(string(text))
	}
	return cmp.Or(string(text), "-")
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

const dryRunNote = "This was a dry run, and changed nothing."

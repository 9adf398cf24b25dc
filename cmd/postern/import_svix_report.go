package main

import (
	"fmt"
	"io"
	"strconv"
	"strings"
)

// importReport is what an import has done, or would do.
type importReport struct {
	DryRun       bool           `json:"dry_run"`
	EventTypes   importCounts   `json:"event_types"`
	Applications importCounts   `json:"applications"`
	Endpoints    importCounts   `json:"endpoints"`
	Remarks      []importRemark `json:"remarks"`
}

type importCounts struct {
	Created   int `json:"created"`
	Updated   int `json:"updated"`
	Unchanged int `json:"unchanged"`
	Refused   int `json:"refused"`
}

// outcome is what became of one thing, unless it was refused.
type outcome int

const (
	unchanged outcome = iota
	created
	updated
)

func (c *importCounts) add(result outcome) {
	switch result {
	case unchanged:
		c.Unchanged++
	case created:
		c.Created++
	case updated:
		c.Updated++
	}
}

// importRemark is about something that was refused, or came over only in part.
type importRemark struct {
	Refused     bool   `json:"refused"`
	Application string `json:"application,omitempty"`
	// ID is an endpoint's, or an event type's name.
	ID     string `json:"id,omitempty"`
	Detail string `json:"detail"`
}

func (r *importReport) print(out io.Writer) error {
	table := newTable(out)
	for _, remark := range r.Remarks {
		kind := "note"
		if remark.Refused {
			kind = "refused"
		}
		fmt.Fprintf(table, "%s %s %s: %s\n", kind, cell(remark.Application), cell(remark.ID),
			strings.Trim(strconv.Quote(remark.Detail), `"`))
	}
	fmt.Fprintln(table, "\tCREATED\tUPDATED\tUNCHANGED\tREFUSED")
	row := func(name string, c importCounts) {
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\n", name, c.Created, c.Updated, c.Unchanged, c.Refused)
	}
	row("event types", r.EventTypes)
	row("applications", r.Applications)
	row("endpoints", r.Endpoints)
	if r.DryRun {
		fmt.Fprintln(table, dryRunNote)
	}
	return table.Flush()
}

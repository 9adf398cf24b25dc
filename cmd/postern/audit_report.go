package main

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/audit/review"
	"github.com/postern/postern/internal/wire"
)

func auditReportCommand() *cobra.Command {
	var asJSON, list bool
	cmd := &cobra.Command{
		Use:   "report [flags] FILE...",
		Short: "Sum up or list destinations, refusals and calls",
		Long:  "Sum up destinations, refusals and calls, or list them. It does not check the chain; verify does.",
		Example: "  postern audit report --caller billing --since 2026-12-01 --until 2026-12-08 audit*.jsonl\n" +
			"  postern audit report --list --id ENDPOINT_ID audit*.jsonl",
		Args: cobra.MinimumNArgs(1),
	}
	filter := addFilterFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		in := auditInput(cmd, paths, filter)
		if list {
			return listLines(cmd.OutOrStdout(), in, asJSON)
		}
		summary, err := review.Summarize(in)
		switch {
		case err != nil:
			return err
		case asJSON:
			return printJSON(cmd, summary)
		}
		return printReport(cmd.OutOrStdout(), summary)
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the report as JSON")
	cmd.Flags().BoolVar(&list, "list", false, "print each attempt and call, in place of the sums")
	return cmd
}

func printReport(out io.Writer, summary *review.Report) error {
	if summary.Lines == 0 {
		_, err := fmt.Fprintln(out, "no line matches")
		return err
	}
	table := newTable(out)
	fmt.Fprintf(table, "%s, from %s to %s\n", wire.Plural(summary.Lines, "line"), stamp(summary.From),
		stamp(summary.To))
	if summary.LostLines > 0 {
		fmt.Fprintf(table, "the log lost %s while it could not be written\n", wire.Plural(summary.LostLines, "more line"))
	}
	if summary.UncleanStops > 0 {
		fmt.Fprintf(table, "%s did not stop cleanly\n", wire.Plural(summary.UncleanStops, "process"))
	}
	if summary.Interrupted > 0 {
		fmt.Fprintf(table, "%s interrupted or still under way, which may have arrived\n",
			wire.Plural(summary.Interrupted, "attempt"))
	}
	if summary.WouldRefuse > 0 {
		fmt.Fprintf(table, "%s passed only because of mode: report; see postern policy suggest\n",
			wire.Plural(summary.WouldRefuse, "attempt"))
	}
	caller := func(name string) string {
		if summary.NamesCallers {
			return cell(name) + "\t"
		}
		return ""
	}
	hasFetches := slices.ContainsFunc(summary.Destinations, func(row *review.Destination) bool { return row.Fetches > 0 })
	// The last two columns are left out where they would be all zeros.
	rest := func(fetches, interrupted string) (cells string) {
		if hasFetches {
			cells += "\t" + fetches
		}
		if summary.Interrupted > 0 {
			cells += "\t" + interrupted
		}
		return cells
	}
	fmt.Fprintf(table, "\nDestinations\n%sORG\tACCOUNT\tHOST\tPORT\tDELIVERED\tFAILED\tTUNNELS%s\n", caller("CALLER"),
		rest("FETCHES", "INTERRUPTED"))
	for _, row := range summary.Destinations {
		fmt.Fprintf(table, "%s%s\t%s\t%s\t%d\t%d\t%d\t%d%s\n", caller(row.Caller), cell(row.Org), cell(row.Account),
			cell(row.Host), row.Port, row.Delivered, row.Failed, row.Tunnels,
			rest(fmt.Sprint(row.Fetches), fmt.Sprint(row.Interrupted)))
	}
	fmt.Fprintf(table, "\nRefusals\n%sORG\tACCOUNT\tCODE\tRULE\tCOUNT\tLAST HOST\n", caller("CALLER"))
	for _, row := range summary.Refusals {
		fmt.Fprintf(table, "%s%s\t%s\t%s\t%s\t%d\t%s\n", caller(row.Caller), cell(row.Org), cell(row.Account),
			cell(row.Code), cell(row.Rule), row.Count, cell(row.LastHost))
	}
	if len(summary.Calls) > 0 {
		fmt.Fprintf(table, "\nCalls\n%sORG\tROUTE\tCOUNT\tLAST\tCHANGED\n", caller("CALLER"))
	}
	for _, row := range summary.Calls {
		fmt.Fprintf(table, "%s%s\t%s\t%d\t%s\t%s\n", caller(row.Caller), cell(row.Org), cell(row.Route), row.Count,
			stamp(row.Last), cell(strings.Join(row.Changed, ",")))
	}
	return table.Flush()
}

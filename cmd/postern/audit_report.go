package main

import (
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/audit/review"
)

func auditReportCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "report [flags] FILE...",
		Short: "Sum up destinations and refusals by tenant and rule",
		Long:  "Sum up destinations and refusals by tenant and rule. It does not check the chain; verify does.",
		Args:  cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, paths []string) error {
			summary, err := review.Summarize(auditInput(cmd, paths))
			switch {
			case err != nil:
				return err
			case asJSON:
				return printJSON(cmd, summary)
			}
			return printReport(cmd.OutOrStdout(), summary)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the report as JSON")
	return cmd
}

func printReport(out io.Writer, summary *review.Report) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%d lines, from %s to %s\n", summary.Lines, summary.From.Format(time.RFC3339),
		summary.To.Format(time.RFC3339))
	if summary.LostLines > 0 {
		fmt.Fprintf(table, "%d more were lost while the log could not be written\n", summary.LostLines)
	}
	fmt.Fprint(table, "\nDestinations\nORG\tACCOUNT\tHOST\tPORT\tDELIVERED\tFAILED\tTUNNELS\n")
	for _, row := range summary.Destinations {
		fmt.Fprintf(table, "%s\t%s\t%s\t%d\t%d\t%d\t%d\n", cell(row.Org), cell(row.Account), cell(row.Host), row.Port,
			row.Delivered, row.Failed, row.Tunnels)
	}
	fmt.Fprint(table, "\nRefusals\nORG\tACCOUNT\tCODE\tRULE\tCOUNT\tLAST HOST\n")
	for _, row := range summary.Refusals {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%d\t%s\n", cell(row.Org), cell(row.Account), cell(row.Code), cell(row.Rule),
			row.Count, cell(row.LastHost))
	}
	return table.Flush()
}

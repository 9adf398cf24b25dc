package main

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/proxy"
)

type endpointReport struct {
	wire.Endpoint
	Stats wire.EndpointStats `json:"stats"`
	// SuccessRate is the share of its attempts that were delivered, or nil if it had none.
	SuccessRate *float64 `json:"success_rate"`
}

// isFailing leaves out an endpoint that was only disabled by hand.
func isFailing(e *wire.Endpoint) bool {
	return e.FailingSince != nil || e.Unreadable || e.DisabledReason != "" && e.DisabledReason != wire.DisabledByHand
}

func endpointsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "endpoints",
		Short:   "List endpoints with their success rates, the worst first",
		Long:    "List endpoints, with the share of their attempts that succeeded.\n" + callsTheServer,
		Example: "  postern endpoints --failing\n  postern endpoints --org acme --since 168h",
		Args:    cobra.NoArgs,
		PreRunE: refuseBlanks,
	}
	var since time.Time
	org := cmd.Flags().String("org", "", "only this `organization`'s")
	failing := cmd.Flags().Bool("failing", false, "only those that have failed since their last success")
	cmd.Flags().Func("since", "count deliveries from this `time`, date or age on (default 24h)", timeInto(&since))
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c, err := newClient()
		if err != nil {
			return err
		}
		reports := []endpointReport{}
		err = eachItem(cmd.Context(), c, func(e wire.Endpoint) error {
			if *failing && !isFailing(&e) {
				return nil
			}
			stats, err := get[wire.EndpointStats](cmd.Context(), c,
				route("/v1/endpoints/"+e.ID+"/stats", "since", stampUnlessZero(since)))
			if isNotFound(err) { // It has just been deleted.
				return nil
			}
			reports = append(reports, endpointReport{e, stats, successRate(stats)})
			return err
		}, "/v1/endpoints", "org", *org)
		if err != nil {
			return err
		}
		slices.SortStableFunc(reports, worstFirst)
		if *asJSON {
			return printJSON(cmd, wire.List[endpointReport]{Items: reports})
		}
		return printEndpoints(cmd.OutOrStdout(), reports)
	}
	return cmd
}

// worstFirst puts the endpoints that had no attempt last.
func worstFirst(a, b endpointReport) int {
	last := new(math.Inf(1))
	return cmp.Compare(*cmp.Or(a.SuccessRate, last), *cmp.Or(b.SuccessRate, last))
}

func countAttempts(stats wire.EndpointStats) (delivered, all int) {
	for _, count := range stats.Attempts {
		all += count
	}
	return stats.Attempts[proxy.Delivered], all
}

func successRate(stats wire.EndpointStats) *float64 {
	delivered, all := countAttempts(stats)
	if all == 0 {
		return nil
	}
	return new(float64(delivered) / float64(all))
}

func printEndpoints(out io.Writer, reports []endpointReport) error {
	table := newTable(out)
	fmt.Fprintln(table, "ENDPOINT\tORG\tNAME\tSTATUS\tSUCCESS\tDELIVERED\tWAITING\tFAILED\tFAILING SINCE")
	for _, r := range reports {
		rate, failingSince, counts := "-", "-", r.Stats.Deliveries
		if delivered, all := countAttempts(r.Stats); all > 0 {
			rate = fmt.Sprintf("%d%%", 100*delivered/all) // Rounded down, so that only a clean record is 100%.
		}
		if r.FailingSince != nil {
			failingSince = stamp(*r.FailingSince)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%d\t%d\t%d\t%s\n", r.ID, cell(r.Org), cell(r.Name), r.Status, rate,
			counts.Delivered, counts.Pending+counts.Retrying, counts.Failed, failingSince)
	}
	return table.Flush()
}

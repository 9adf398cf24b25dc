package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/audit"
	"github.com/postern/postern/internal/audit/review"
	"github.com/postern/postern/internal/egress"
	"github.com/postern/postern/internal/wire"
)

func auditReplayCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "replay --policy NEW [flags] FILE...",
		Short: "List the past traffic that another policy would treat differently",
		Long: "Judge each past attempt, with the DNS answer that it had, as serve would with NEW as its policy\n" +
			"file. The outcome is unknown where the URL would now pass but no lookup was made, and where\n" +
			"a route's paths have changed. Rates are not replayed. As with diff, the exit status is 0 only\n" +
			"if nothing differs.",
		Example: "  postern audit replay --policy new.yaml /var/log/postern/audit*.jsonl",
		Args:    cobra.MinimumNArgs(1),
	}
	filter := addFilterFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		return replay(cmd, auditInput(cmd, paths, filter), asJSON)
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a line of JSON for each change")
	addPolicyFlag(cmd)
	_ = cmd.MarkFlagRequired(policyFlag) // Fails only for a flag that does not exist.
	return cmd
}

func replay(cmd *cobra.Command, in audit.Input, asJSON bool) error {
	settings, err := loadSettingsWithPolicy(cmd)
	if err != nil {
		return err
	}
	rulebook, err := egress.Load(settings)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(cmd.OutOrStdout())
	encoder := json.NewEncoder(out)
	totals, err := review.Replay(in, rulebook.JudgeAgain, func(change *review.Change) error {
		if asJSON {
			return encoder.Encode(change)
		}
		return printChange(out, change)
	})
	if err == nil && !asJSON {
		fmt.Fprintf(out, "of %s, %d would be refused, %d allowed and %d unknown; "+
			"the rest are unchanged, and rates are not replayed\n",
			wire.Plural(totals.Attempts, "attempt"), totals.Refused, totals.Allowed, totals.Unknown)
		if totals.RefusedBefore > 0 {
			fmt.Fprintf(out, "%d newly refused; %d refused before too, by another rule\n",
				totals.Refused-totals.RefusedBefore, totals.RefusedBefore)
		}
	}
	err = errors.Join(err, out.Flush())
	if err == nil && totals.Refused+totals.Allowed+totals.Unknown > 0 {
		return errNo
	}
	return err
}

func printChange(out io.Writer, change *review.Change) error {
	why := "no lookup was made"
	switch {
	case change.Now == review.Unknown && change.Rule != "":
		why = "the log has no path to hold against " + cell(change.Rule)
	case change.Now == review.Refused:
		why = string(change.Code) + " by " + cell(change.Rule)
	case change.Now == review.Allowed:
		why = "by " + cell(change.Rule)
	}
	_, err := fmt.Fprintf(out, "%s  %s  %s  %s  %s  %s:%d  %s -> %s (%s)\n", change.Place,
		stamp(change.Time),
		cell(change.Org), cell(change.Account), cell(cmp.Or(change.EventID, change.Method)), cell(change.Host), change.Port,
		cell(change.Was), change.Now, why)
	return err
}

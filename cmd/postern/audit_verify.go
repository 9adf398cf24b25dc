package main

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/audit"
	"github.com/postern/postern/internal/config"
	"github.com/postern/postern/internal/wire"
)

func auditVerifyCommand() *cobra.Command {
	var asJSON, partial bool
	var heads, keys []string
	cmd := &cobra.Command{
		Use:   "verify [flags] FILE...",
		Short: "Name the first edited, removed or reordered line",
		Long: "Check the chain through the files, in any order, with POSTERN_AUDIT_KEY if that is set.\n" +
			"The exit status is 0 if no line is at fault. The output says what that proves, and what it does not.",
		Example: "  postern audit verify /var/log/postern/audit*.jsonl\n" +
			"  postern audit verify --partial --public-key \"$KEY\" collected.log",
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, paths []string) error {
			want, err := readExpectation(heads, keys)
			if err != nil {
				return err
			}
			want.Partial = partial
			result, err := audit.Verify(auditInput(cmd, paths, new(audit.Filter)), want)
			switch {
			case err != nil:
			case asJSON:
				err = printJSON(cmd, result)
			default:
				_, err = fmt.Fprint(cmd.OutOrStdout(), describeChain(&result))
			}
			if err == nil && !result.OK {
				return errNo
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the result as JSON")
	cmd.Flags().StringArrayVar(&heads, "head", nil, "a `hash` kept from an earlier check, which some line must have; "+
		"repeat it for several chains")
	cmd.Flags().StringArrayVar(&keys, "public-key", nil,
		"a `key` from audit keygen, whose checkpoints must cover every line; repeat it for several")
	cmd.Flags().BoolVar(&partial, "partial", false,
		"read a collected log: excerpts of several chains, in any order, re-encoded and among other lines")
	return cmd
}

// readExpectation lets no empty value, from a variable that was not set, pass for none.
func readExpectation(heads, keys []string) (want audit.Expectation, err error) {
	// An auditor may have the server's environment, but not its files.
	settings, err := config.Load(slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return !strings.HasPrefix(strings.ToUpper(variable), "POSTERN_AUDIT_KEY")
	}))
	if err != nil {
		return want, err
	}
	want.Key = string(settings.AuditKey)
	for _, text := range heads {
		head := strings.ToLower(strings.TrimSpace(text))
		if sum, err := hex.DecodeString(head); err != nil || len(sum) != sha256.Size {
			return want, errors.New("--head: must be the 64 hex digits that an earlier verify printed")
		}
		want.Heads = append(want.Heads, head)
	}
	for _, text := range keys {
		key, err := audit.ParsePublicKey(text)
		if err != nil {
			return want, fmt.Errorf("--public-key: %w", err)
		}
		want.PublicKeys = append(want.PublicKeys, key)
	}
	return want, nil
}

func describeChain(result *audit.Result) string {
	var text strings.Builder
	if fault := result.Fault; fault != nil {
		fmt.Fprintf(&text, "%s: %s: %s\n", fault.Place, fault.Kind, fault.Detail)
	} else {
		describeSound(&text, result)
	}
	for _, remark := range result.Remarks {
		fmt.Fprintf(&text, "note     %s: %s\n", remark.Place, remark.Detail)
	}
	if more := result.RemarkCount - int64(len(result.Remarks)); more > 0 {
		fmt.Fprintf(&text, "note     and %d more\n", more)
	}
	return text.String()
}

func describeSound(text *strings.Builder, result *audit.Result) {
	var collected audit.Collection
	if result.Collected != nil {
		collected = *result.Collected
	}
	for _, claim := range result.Proved {
		fmt.Fprintf(text, "proved   %s\n", claim.Detail)
	}
	for _, claim := range result.Unproved {
		fmt.Fprintf(text, "unproved %s\n", claim.Detail)
	}
	if signed := result.Signed; signed != nil {
		fmt.Fprintf(text, "signed   %s, by %s; %s not covered\n", wire.Plural(result.Lines-signed.Uncovered, "line"),
			wire.Plural(signed.Checkpoints, "checkpoint"), wire.Plural(signed.Uncovered, "line"))
	}
	fmt.Fprintf(text, "head     %s\n", result.Head)
	for _, chain := range collected.Chains {
		ending := "no stop"
		if chain.Stopped {
			ending = "stopped"
		}
		fmt.Fprintf(text, "chain    %s, seq %d to %d, %s, head %s", cell(chain.Instance), chain.FirstSeq, chain.LastSeq,
			ending, chain.Head)
		if chain.Uncovered > 0 {
			fmt.Fprintf(text, ", %s not covered:", wire.Plural(chain.Uncovered, "line"))
		}
		for _, span := range chain.UncoveredSeqs {
			fmt.Fprintf(text, " %d-%d", span.First, span.Last)
		}
		text.WriteString("\n")
	}
	if collected.Repeated+collected.Skipped > 0 {
		fmt.Fprintf(text, "skipped  %s, and %s from outside the audit log\n", wire.Plural(collected.Repeated, "repeated line"),
			wire.Plural(collected.Skipped, "line"))
	}
}

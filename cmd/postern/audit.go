package main

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/audit"
	"github.com/postern/postern/internal/config"
)

func init() { commands = append(commands, auditCommand) }

func auditCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Verify, sum up and replay the audit log",
		Long:  "Verify, sum up and replay the audit log. For FILE, \"-\" is standard input.",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return errors.New("audit needs one of verify, report and replay; see postern audit --help")
		},
	}
	cmd.AddCommand(auditVerifyCommand(), auditReportCommand(), auditReplayCommand())
	return cmd
}

func auditInput(cmd *cobra.Command, paths []string) audit.Input {
	return audit.Input{Paths: paths, Stdin: cmd.InOrStdin()}
}

func auditVerifyCommand() *cobra.Command {
	var asJSON bool
	var want audit.Expectation
	cmd := &cobra.Command{
		Use:   "verify [flags] FILE...",
		Short: "Name the first edited, removed or reordered line",
		Long: "Check the chain through the files, in any order, with POSTERN_AUDIT_KEY if that is set.\n" +
			"The exit status is 0 only if it is intact. A cut tail shows only with --head.",
		Example: "  postern audit verify /var/log/postern/audit*.jsonl",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, paths []string) error {
			// An auditor may have the server's environment, but not its files.
			settings, err := config.Load(slices.DeleteFunc(os.Environ(), func(variable string) bool {
				return !strings.HasPrefix(strings.ToUpper(variable), "POSTERN_AUDIT_KEY")
			}))
			if err != nil {
				return err
			}
			want.Key, want.Head = string(settings.AuditKey), strings.ToLower(strings.TrimSpace(want.Head))
			// An empty one, from a variable that was not set, must not pass for none.
			if sum, err := hex.DecodeString(want.Head); cmd.Flags().Changed("head") &&
				(err != nil || len(sum) != sha256.Size) {
				return errors.New("--head: must be the 64 hex digits that an earlier verify printed")
			}
			result, err := audit.Verify(auditInput(cmd, paths), want)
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
	cmd.Flags().StringVar(&want.Head, "head", "", "a `hash` kept from an earlier check, which some line must have")
	cmd.Flags().BoolVar(&want.Partial, "partial", false,
		"accept an excerpt, and a new chain at each start, as on standard output")
	return cmd
}

func describeChain(result *audit.Result) string {
	var text strings.Builder
	if fault := result.Fault; fault != nil {
		fmt.Fprintf(&text, "%s: %s: %s\n", fault.Place, fault.Kind, fault.Detail)
	} else {
		seal := "SHA-256 without a key, which whoever can write the files can recompute"
		if result.Keyed {
			seal = "HMAC-SHA256"
		}
		fmt.Fprintf(&text, "intact   %d lines, seq %d to %d, since %s\nseal     %s\nhead     %s\n",
			result.Lines, result.FirstSeq, result.LastSeq, result.Since.Format(time.RFC3339), seal, result.Head)
	}
	for _, remark := range result.Remarks {
		fmt.Fprintf(&text, "note     %s: %s\n", remark.Place, remark.Detail)
	}
	if more := result.RemarkCount - int64(len(result.Remarks)); more > 0 {
		fmt.Fprintf(&text, "note     and %d more\n", more)
	}
	return text.String()
}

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

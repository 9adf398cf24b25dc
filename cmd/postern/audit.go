package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/audit"
)

func auditCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "audit",
		Short:   "Verify, sum up and replay the audit log",
		Long:    "Verify, sum up and replay the audit log. For FILE, \"-\" is standard input.",
		Example: "  postern audit report --since 24h audit*.jsonl",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return errors.New("audit needs one of verify, report, replay and keygen; see postern audit --help")
		},
	}
	cmd.AddCommand(auditVerifyCommand(), auditReportCommand(), auditReplayCommand(), auditKeygenCommand())
	return cmd
}

func auditInput(cmd *cobra.Command, paths []string, filter *audit.Filter) audit.Input {
	return audit.Input{Paths: paths, Stdin: cmd.InOrStdin(), Filter: *filter}
}

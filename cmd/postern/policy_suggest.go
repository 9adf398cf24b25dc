package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/audit/review"
	"github.com/postern/postern/internal/config/suggest"
	"github.com/postern/postern/internal/wire"
)

func policySuggestCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "suggest [flags] FILE...",
		Short: "Print the allow_hosts that an audit log shows to be needed",
		Long: "Print the policy file with each list in report mode enforced, and with the hosts added that the log\n" +
			"shows it to lack. If none is in report mode, each caller without a list gets one. With no policy file,\n" +
			"print only the lists, by caller. Names that never resolved are left out, and listed on standard error.\n" +
			"Read the lists first: they allow every other host that was sent to, wanted or not.",
		Example: "  postern policy suggest --policy policy.yaml /var/log/postern/audit*.jsonl > new.yaml",
		Args:    cobra.MinimumNArgs(1),
	}
	addPolicyFlag(cmd)
	// A list that is enforced from one tenant's traffic would shut the others out, so only time can be chosen.
	period := addPeriodFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		settings, err := loadSettingsWithPolicy(cmd)
		if err != nil {
			return err
		}
		lists, err := suggest.New(settings.PolicyFile)
		if err != nil {
			return fmt.Errorf("policy file: %w", err)
		}
		lost, err := review.Passed(auditInput(cmd, paths, period), lists.Add)
		if err != nil {
			return err
		}
		file, notes, err := lists.Policy()
		if lost > 0 {
			notes = append(notes, fmt.Sprintf("the log lost %s, so hosts may be missing", wire.Plural(lost, "line")))
		}
		for _, note := range notes {
			cmd.PrintErrln("postern:", note)
		}
		if err == nil {
			_, err = cmd.OutOrStdout().Write(file)
		}
		return err
	}
	return cmd
}

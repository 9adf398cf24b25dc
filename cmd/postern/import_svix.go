package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
)

func importCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "import", Short: "Copy what another service has stored", Args: cobra.NoArgs,
		Example: "  postern import svix --from https://api.eu.svix.com --dry-run",
		RunE:    func(*cobra.Command, []string) error { return errors.New("import needs the service's name: svix") },
	}
	cmd.AddCommand(importSvixCommand())
	return cmd
}

func importSvixCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "svix --from URL",
		Short: "Copy applications, endpoints and event types from Svix",
		Long: "Copy them with their ids, secrets and headers, reading with SVIX_AUTH_TOKEN. Run it again to go on after\n" +
			"an interruption, or to bring over what has changed. It deletes nothing.\n" + callsTheServer,
		Example: "  postern import svix --from https://api.eu.svix.com --dry-run",
		Args:    cobra.NoArgs,
	}
	from := cmd.Flags().String("from", "", "the `URL` of the Svix server")
	dryRun := cmd.Flags().Bool("dry-run", false, "only show what would be copied, and what refused")
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		source, err := newSvixClient(*from)
		if err != nil {
			return err
		}
		target, err := newClient()
		if err != nil {
			return err
		}
		m := &migration{source: source, target: target, report: importReport{DryRun: *dryRun, Remarks: []importRemark{}}}
		failure := m.run(cmd.Context())
		if *asJSON {
			err = printJSON(cmd, &m.report)
		} else {
			err = m.report.print(cmd.OutOrStdout())
		}
		switch {
		case failure != nil:
			return refusal{fmt.Errorf("%w\nThe import has not finished; run it again to go on", failure)}
		case err == nil && slices.ContainsFunc(m.report.Remarks, func(r importRemark) bool { return r.Refused }):
			return errNo
		}
		return err
	}
	return cmd
}

package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/time/rate"

	"github.com/postern/postern/internal/config"
	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/internal/server/storage"
	"github.com/postern/postern/internal/wire"
)

func rekeyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rekey",
		Short: "Encrypt all that is stored under the present master key",
		Long: "Encrypt all that is stored under POSTERN_MASTER_KEY, opening it with POSTERN_OTHER_MASTER_KEYS.\n" +
			"Restart every server with those settings first. It works in small steps while they run, " +
			"may be interrupted\nand run again, and says when the other keys can go.",
		Example: `  POSTERN_MASTER_KEY="$NEW" POSTERN_OTHER_MASTER_KEYS="$OLD" postern rekey`,
		Args:    cobra.NoArgs,
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	stopped := cmd.Flags().Bool("servers-stopped", false,
		"on PostgreSQL: no server runs, so none need have started with the key")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		settings, err := loadSettings()
		if err != nil {
			return err
		}
		if settings.Database() == config.NoDatabase {
			return errors.New("POSTERN_DATABASE_URL is off, so nothing is stored")
		}
		often := rate.Sometimes{Interval: 5 * time.Second}
		often.Do(func() {}) // A short run says nothing.
		done, err := storage.Rekey(cmd.Context(), &settings.Outbox, storage.RekeyOptions{
			ServersStopped: *stopped,
			Progress: func(soFar store.Rekeyed) {
				often.Do(func() { cmd.PrintErrln(describeProgress(soFar)) })
			},
			Waiting: func() { cmd.PrintErrln("waiting for a reader, such as a backup, to let go of the old pages") },
		})
		if err != nil {
			return refusal{err}
		}
		if *asJSON {
			err = printJSON(cmd, struct {
				store.Rekeyed
				OtherKeysCanGo bool `json:"other_keys_can_go"`
			}{done, len(done.StillInUse) == 0})
		} else {
			_, err = fmt.Fprint(cmd.OutOrStdout(), describeRekey(done, settings.Database()))
		}
		if err == nil && (len(done.StillInUse) > 0 || done.Unreadable > 0) {
			return errNo
		}
		return err
	}
	return cmd
}

func describeProgress(done store.Rekeyed) string {
	return fmt.Sprintf("checked %s, and encrypted %d", wire.Plural(done.Checked, "value"), done.Sealed)
}

func describeRekey(done store.Rekeyed, database config.Database) string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s under key %s\n", describeProgress(done), done.KeyID)
	if done.Unreadable > 0 {
		fmt.Fprintf(&text, "left as they are, because no key opens them: %d\n", done.Unreadable)
	}
	for _, row := range done.UnreadableRows {
		fmt.Fprintf(&text, "  %s %s of organization %s\n", row.Table, cell(row.ID), cell(row.Org))
	}
	if len(done.StillInUse) > 0 {
		fmt.Fprintf(&text, "keep the other keys: a server still encrypts with %s; "+
			"restart it with this POSTERN_MASTER_KEY, and rekey again\n", strings.Join(done.StillInUse, ", "))
	} else {
		text.WriteString("the other keys can go; only backups from before now need them\n")
		if database == config.SQLite && !done.Rewritten {
			text.WriteString("stray copies of a few old rows may remain in the file; " +
				"to clear them, stop the server and rekey once more\n")
		}
	}
	return text.String()
}

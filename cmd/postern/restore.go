package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/audit"
	"github.com/postern/postern/internal/audit/review"
	"github.com/postern/postern/internal/config"
	"github.com/postern/postern/internal/server/storage"
	"github.com/postern/postern/internal/wire"
)

type restoreFlags struct {
	asIs, crashed, force, asJSON bool
	logs, heads, keys            []string
	madeAt                       time.Time
	// argsBeforeLogs counts the arguments before --audit. Those after it are logs too, as a shell expands a pattern.
	argsBeforeLogs int
}

func restoreCommand() *cobra.Command {
	c := new(restoreFlags)
	cmd := &cobra.Command{
		Use:   "restore [BACKUP] (--audit FILE... | --as-is)",
		Short: "Restore a backup, without undoing what was erased or revoked since",
		Long: "Put BACKUP into POSTERN_DATA_DIR, and repeat the erasures, revocations, disablings and deletions\n" +
			"that the audit log has since. For PostgreSQL, load the dump first and give no BACKUP.\n" +
			"Stop every server first, and use the environment of serve. Nothing is sent.",
		Example: "  postern restore /backups/postern-monday.db --audit /var/log/postern/audit*.jsonl",
		RunE:    c.run,
	}
	flags := cmd.Flags()
	flags.Func("audit", "the audit log's `files`, of every server, from before the backup to the end", func(path string) error {
		if c.logs == nil {
			c.argsBeforeLogs = flags.NArg()
		}
		c.logs = append(c.logs, path)
		return nil
	})
	flags.BoolVar(&c.asIs, "as-is", false, "restore with no log, and so undo every change since the backup")
	flags.BoolVar(&c.crashed, "crashed", false, "accept a log that ends with no stop, as its server crashed there")
	flags.BoolVar(&c.force, "force", false, "apply what the log has, even if it has gaps or does not verify")
	flags.Func("made-at", "the `time` at which a dump, or a backup of an earlier release, was begun", timeInto(&c.madeAt))
	flags.StringArrayVar(&c.heads, "head", nil, "a `hash` that some line must have, as for audit verify")
	flags.StringArrayVar(&c.keys, "public-key", nil, "a `key` that must have signed the log, as for audit verify")
	flags.BoolVar(&c.asJSON, "json", false, "print JSON")
	return cmd
}

func (c *restoreFlags) run(cmd *cobra.Command, args []string) error {
	settings, err := loadSettings()
	if err != nil {
		return err
	}
	if c.logs != nil {
		args, c.logs = args[:c.argsBeforeLogs], append(c.logs, args[c.argsBeforeLogs:]...)
	}
	want, err := readExpectation(c.heads, c.keys)
	if err := cmp.Or(c.check(settings.Database(), args), err); err != nil {
		return err
	}
	options := storage.RestoreOptions{MadeAt: c.madeAt, ReadLog: func(backup review.Backup) (*review.Since, error) {
		in := audit.Input{Paths: c.logs, Stdin: cmd.InOrStdin()}
		backup.Crashed = c.crashed
		switch {
		case c.asIs:
			return new(review.Since), nil
		case c.force:
			return review.UncheckedChangesSince(in, backup)
		}
		return review.ChangesSince(in, want, backup)
	}}
	if len(args) == 1 {
		options.Backup = args[0]
	}
	restored, err := storage.Restore(cmd.Context(), &settings.Outbox, options)
	switch {
	case errors.Is(err, review.ErrGap):
		return refusal{fmt.Errorf("%w\nNothing was restored. If there is no better log, --force applies what this one has", err)}
	case err != nil:
		return refusal{err}
	case c.asJSON:
		return printJSON(cmd, restored)
	}
	return c.print(cmd.OutOrStdout(), restored)
}

func (c *restoreFlags) check(database config.Database, backups []string) error {
	switch {
	case database == config.NoDatabase:
		return errors.New("POSTERN_DATABASE_URL is off, so there is no database to restore")
	case c.asIs == (c.logs != nil):
		return errors.New("give either --audit with the audit log's files, or --as-is to undo " +
			"every erasure and revocation since the backup")
	case (c.asIs || c.force) && len(c.heads)+len(c.keys) > 0:
		return errors.New("--head and --public-key check the log, which --as-is and --force do not")
	case c.madeAt.After(time.Now()):
		return errors.New("--made-at: is in the future")
	case database == config.Postgres && len(backups) > 0:
		return errors.New("POSTERN_DATABASE_URL is set, so give no BACKUP; load the dump with pg_restore or psql first")
	case database == config.SQLite && len(backups) != 1:
		return errors.New("BACKUP: give one file, before --audit")
	}
	return nil
}

func (c *restoreFlags) print(out io.Writer, r *storage.Restored) error {
	table := newTable(out)
	if c.asIs {
		fmt.Fprintf(table, "restored %s as it is; every erasure, revocation and other change since the backup is undone\n",
			r.Database)
		return table.Flush()
	}
	a := r.Applied
	fmt.Fprintf(table, "restored %s, with the changes since %s\n", r.Database, stamp(r.BackupAt))
	fmt.Fprintf(table, "applied %s, %s, %s, %s, %s and %s\n",
		wire.Plural(a.Erasures, "erasure"), wire.Plural(a.Revocations, "revocation"), wire.Plural(a.Liftings, "lifting"),
		wire.Plural(a.Disablings, "disabling"), wire.Plural(a.Enablings, "enabling"), wire.Plural(a.Deletions, "deletion"))
	if c.force {
		fmt.Fprintln(table, "the log was not checked, and whatever it lacks is undone")
	}
	for _, chain := range r.Chains {
		ending := "with a clean stop"
		if !chain.Stopped {
			ending = "with no stop"
		}
		fmt.Fprintf(table, "the log of %s ends at %s, %s\n", cell(chain.Instance), stamp(chain.To), ending)
	}
	if len(r.ToRepeat) > 0 {
		fmt.Fprint(table, "\nRepeat these rotations and changes, whose values the log does not hold\nORG\tENDPOINT\tFIELDS\n")
	}
	for _, e := range r.ToRepeat {
		fmt.Fprintf(table, "%s\t%s\t%s", cell(e.Org), cell(e.EndpointID), cell(strings.Join(e.Fields, ",")))
		if e.Disabled {
			fmt.Fprint(table, " (disabled; set its url, enable it, and recover)")
		}
		fmt.Fprintln(table)
	}
	return table.Flush()
}

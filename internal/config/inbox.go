package config

import (
	"errors"
	"strings"
)

// Inbox has the settings of the application's table of events.
type Inbox struct {
	// InboxURL is the URL of your own PostgreSQL database, from whose inbox table Postern publishes events.
	InboxURL Secret `env:"INBOX_URL" example:"postgres://postern@db.internal/app" topic:"application"`
	// InboxCaller names the caller whose rights those events have. It is required once the policy has callers.
	InboxCaller string `env:"INBOX_CALLER" example:"billing"`
}

// InboxPostgresURL returns POSTERN_INBOX_URL as the driver takes it.
func (i *Inbox) InboxPostgresURL() string { return withPlainScheme(i.InboxURL) }

// withPlainScheme puts the scheme in lower case, and drops what names another client's driver, as in
// jdbc:postgresql and postgresql+asyncpg.
func withPlainScheme(url Secret) string {
	scheme, rest, _ := strings.Cut(string(url), "://")
	scheme, _, _ = strings.Cut(strings.TrimPrefix(strings.ToLower(scheme), "jdbc:"), "+")
	return scheme + "://" + rest
}

func isPostgresURL(url string) bool {
	return strings.HasPrefix(url, "postgres://") || strings.HasPrefix(url, "postgresql://")
}

func (i *Inbox) validateInbox(outbox Database) error {
	switch {
	case i.InboxURL == "" && i.InboxCaller != "":
		return Invalid("INBOX_URL", errors.New("is needed by POSTERN_INBOX_CALLER"))
	case i.InboxURL == "":
		return nil
	case !isPostgresURL(i.InboxPostgresURL()):
		return Invalid("INBOX_URL", errors.New("must be a postgres:// URL"))
	case outbox == NoDatabase:
		return Invalid("INBOX_URL", errors.New("needs an outbox to publish into, and POSTERN_DATABASE_URL is off"))
	}
	return nil
}

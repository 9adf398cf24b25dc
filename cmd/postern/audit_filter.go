package main

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/audit"
	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/policy"
)

// addFilterFlags returns the filter that the flags will fill.
func addFilterFlags(cmd *cobra.Command) *audit.Filter {
	filter, flags := addPeriodFlags(cmd), cmd.Flags()
	flags.Func("org", "only lines of the organization of this `name`", nameInto(&filter.Org))
	flags.Func("caller", "only lines of the caller of this `name`", nameInto(&filter.Caller))
	flags.Func("id", "only lines about the event, endpoint or delivery of this `id`", nameInto(&filter.ID))
	flags.Func("host", "only lines about this `host`, such as example.com, *.example.com or an address", hostInto(&filter.Host))
	flags.Func("key", "only lines of what was signed with, or carried, the key file of this `name`", nameInto(&filter.Key))
	flags.Func("credential", "only lines of calls with this `credential`, as the log spells it, or with this token_sha256",
		credentialInto(&filter.Credential))
	return filter
}

func addPeriodFlags(cmd *cobra.Command) *audit.Filter {
	filter, flags := new(audit.Filter), cmd.Flags()
	flags.Func("since", "only lines from this `time` on: RFC 3339, a date in UTC, or an age such as 24h",
		timeInto(&filter.Since))
	flags.Func("until", "only lines before this `time`", timeInto(&filter.Until))
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if !filter.Until.IsZero() && !filter.Since.Before(filter.Until) {
			return errors.New("--until: must be later than --since; a date stands for the start of its day")
		}
		return nil
	}
	return filter
}

// nameInto keeps a variable that was not set from choosing everybody, and a second name from hiding the first.
func nameInto(into *string) func(string) error {
	return func(text string) error {
		text = strings.TrimSpace(text)
		switch {
		case text == "":
			return errors.New("is empty")
		case *into != "" && *into != text:
			return errors.New("takes one value; run the command once for each")
		}
		*into = text
		return nil
	}
}

func hostInto(into *func(string) bool) func(string) error {
	var given string
	return func(text string) (err error) {
		if err := nameInto(&given)(text); err != nil {
			return err
		}
		if addr, err := netip.ParseAddr(strings.Trim(given, "[]")); err == nil {
			*into = func(host string) bool { return host == addr.String() }
			return nil
		}
		*into, err = policy.HostMatcher(given)
		if err != nil {
			return fmt.Errorf("%w; give a host without a scheme, port or path", err)
		}
		return nil
	}
}

func credentialInto(into *string) func(string) error {
	return func(text string) error {
		name, err := auth.ParseCredential(strings.TrimSpace(text))
		if err != nil {
			return err
		}
		return nameInto(into)(name)
	}
}

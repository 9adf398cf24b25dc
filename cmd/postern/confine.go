package main

import (
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/config"
	"github.com/postern/postern/internal/confine"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/resolver"
)

type confineFlags struct {
	users, allBut, allow []string
	capture              uint16
	noDNS, undo, asJSON  bool
}

func confineCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "confine (--user UID,... | --all-but UID[:GID],...) [--allow CIDR[:PORT]]... [--capture PORT | --no-dns]",
		Short: "Keep an application from going around Postern",
		Long: "Install the nftables table \"inet postern\" in this network namespace, or replace it in one step.\n" +
			"Confined users reach only loopback, what --allow lists and the name servers of /etc/resolv.conf,\n" +
			"and can answer those who call them. It needs CAP_NET_ADMIN. Run it before the application starts.\n" +
			"With --capture, their HTTPS, HTTP and DNS go to Postern by themselves, and no name server is reached.",
		Example: "  postern confine --user 1000 --allow 10.0.0.5:5432\n  postern confine --user 1000 --capture 8473\n" +
			"  postern confine --undo",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			return fmt.Errorf("%q belongs to no flag; write a list with commas and no spaces, as in --user 1000,1001",
				args[0])
		},
		DisableFlagsInUseLine: true,
	}
	var f confineFlags
	cmd.Flags().StringArrayVar(&f.users, "user", nil, "confine these `users`, by number or name")
	cmd.Flags().StringArrayVar(&f.allBut, "all-but", nil,
		"confine all but these `users`, Postern's among them; UID:GID frees a user only in that group")
	cmd.Flags().StringArrayVar(&f.allow, "allow", nil, "let them reach this `range` or address, or one port of it")
	cmd.Flags().Func("capture", "redirect their TCP 443, TCP 80 and DNS to this `port` of POSTERN_CAPTURE_LISTEN",
		func(text string) (err error) {
			f.capture, err = config.ParsePort(strings.TrimSpace(text))
			return err
		})
	cmd.Flags().BoolVar(&f.noDNS, "no-dns", false, "do not let them reach the name servers")
	cmd.Flags().BoolVar(&f.undo, "undo", false, "remove the table")
	cmd.Flags().BoolVar(&f.asJSON, "json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		plan, err := f.plan()
		if err != nil {
			return err
		}
		if f.undo {
			err = confine.Remove()
		} else {
			err = confine.Install(plan)
		}
		if err != nil {
			return refusal{err}
		}
		return f.report(cmd, plan)
	}
	return cmd
}

func (f confineFlags) plan() (plan confine.Plan, err error) {
	switch {
	case f.undo && (f.noDNS || f.capture != 0 || len(f.users)+len(f.allBut)+len(f.allow) > 0):
		return plan, errors.New("--undo removes the whole table, and takes none of --user, --all-but, " +
			"--allow, --capture and --no-dns")
	case f.undo:
		return plan, nil
	case f.noDNS && f.capture != 0:
		return plan, errors.New("--capture already keeps them from the name servers; leave --no-dns out")
	case (f.users == nil) == (f.allBut == nil):
		return plan, errors.New("confine needs exactly one of --user and --all-but; for example --user 1000")
	case f.users != nil:
		plan.Users, err = parseFlagList("--user", f.users, confine.MaxUsers, confine.ParseUser)
	default:
		plan.AllBut = true
		plan.Users, err = parseFlagList("--all-but", f.allBut, confine.MaxUsers, confine.ParseExemptUser)
	}
	if err != nil {
		return plan, err
	}
	plan.Allowed, err = parseFlagList("--allow", f.allow, confine.MaxDestinations, confine.ParseDestination)
	plan.Capture = f.capture
	if err != nil || f.noDNS || f.capture != 0 {
		return plan, err
	}
	servers, err := resolver.SystemServers("/etc/resolv.conf")
	if err != nil {
		return plan, fmt.Errorf("%w; to go without name servers, add --no-dns", err)
	}
	for _, server := range servers {
		plan.Allowed = append(plan.Allowed, confine.Server(server))
	}
	return plan, nil
}

// parseFlagList reads a flag that may be repeated, with entries between commas or spaces.
func parseFlagList[T any](flag string, values []string, most int, parse func(string) (T, error)) ([]T, error) {
	words := strings.FieldsFunc(strings.Join(values, ","), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	if values != nil && len(words) == 0 || len(words) > most {
		return nil, fmt.Errorf("%s: needs 1 to %d entries, and has %d", flag, most, len(words))
	}
	list := make([]T, len(words))
	for i, word := range words {
		entry, err := parse(word)
		if err != nil {
			return nil, fmt.Errorf("%s: %q %w", flag, word, err)
		}
		list[i] = entry
	}
	return list, nil
}

func (f confineFlags) report(cmd *cobra.Command, plan confine.Plan) error {
	result := struct {
		Confined bool     `json:"confined"`
		Users    []uint32 `json:"users,omitempty"`
		AllBut   []uint32 `json:"all_but,omitempty"`
		InGroup  []string `json:"all_but_in_group,omitempty"`
		Allowed  []string `json:"allowed,omitempty"`
		Capture  uint16   `json:"capture,omitempty"`
	}{Confined: !f.undo, Capture: plan.Capture}
	for _, user := range plan.Users {
		switch {
		case user.Group != nil:
			result.InGroup = append(result.InGroup, user.String())
		case plan.AllBut:
			result.AllBut = append(result.AllBut, user.ID)
		default:
			result.Users = append(result.Users, user.ID)
		}
	}
	for _, destination := range plan.Allowed {
		result.Allowed = append(result.Allowed, destination.String())
	}
	if f.asJSON {
		return printJSON(cmd, result)
	}
	_, err := fmt.Fprintln(cmd.OutOrStdout(), describePlan(plan))
	return err
}

func describePlan(plan confine.Plan) string {
	who := "users "
	switch {
	case len(plan.Users) == 0:
		return "nobody is confined"
	case plan.AllBut:
		who = "all users but "
	case len(plan.Users) == 1:
		who = "user "
	}
	text := who + wire.Join(plan.Users) + " can reach only loopback"
	if len(plan.Allowed) > 0 {
		text += ", " + wire.Join(plan.Allowed)
	}
	if plan.Capture != 0 {
		text += fmt.Sprintf("; their HTTPS, HTTP and DNS go to port %d", plan.Capture)
	}
	return text
}

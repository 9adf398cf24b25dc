package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/internal/config"
	"github.com/postern/postern/internal/config/policyfile"
	"github.com/postern/postern/internal/egress"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/ratelimit"
)

const policyFlag = "policy"

func addPolicyFlag(cmd *cobra.Command) {
	cmd.Flags().String(policyFlag, "", "a `file` to use in place of POSTERN_POLICY_FILE")
}

func loadSettingsWithPolicy(cmd *cobra.Command) (*config.Settings, error) {
	settings, err := loadSettings()
	if err != nil {
		return nil, err
	}
	for _, name := range settings.Ignored {
		cmd.PrintErrf("postern: %s is not a setting, and is ignored\n", name)
	}
	if flag := cmd.Flag(policyFlag); flag.Changed {
		settings.PolicyFile = flag.Value.String()
		if settings.PolicyFile == "" {
			return nil, errors.New("--policy: is empty; name a file")
		}
	}
	return settings, nil
}

// effectivePolicy is all that decides what can leave.
type effectivePolicy struct {
	Digest      string                       `json:"digest"`
	Relaxations []string                     `json:"relaxations"`
	Rules       policy.Rules                 `json:"rules"`
	Rates       egress.Rates                 `json:"rates"`
	Callers     map[string]policyfile.Caller `json:"callers,omitzero"`
	policyfile.DeniedIdentities
	Listeners       []netip.AddrPort `json:"own_listeners,omitempty"`
	UpstreamProxy   string           `json:"upstream_proxy,omitempty"`
	ReservedDomains []string         `json:"reserved_domains"`
	BuiltinRanges   []policy.Range   `json:"builtin_ranges"`
}

func policyCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "policy",
		Short: "Print what can leave",
		Long: "Print the rules that serve would obey under the same settings: those of the policy file and\n" +
			"the environment, the built-in ones, every relaxation, and the digest that audit lines carry.",
		Example: "  postern policy --policy new.yaml",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			effective, err := loadEffectivePolicy(cmd)
			switch {
			case err != nil:
				return err
			case asJSON:
				return printJSON(cmd, effective)
			}
			return effective.print(cmd.OutOrStdout())
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the policy as JSON")
	addPolicyFlag(cmd)
	cmd.AddCommand(policyImportCommand(), policySuggestCommand())
	return cmd
}

func loadEffectivePolicy(cmd *cobra.Command) (*effectivePolicy, error) {
	settings, err := loadSettingsWithPolicy(cmd)
	if err != nil {
		return nil, err
	}
	rulebook, err := egress.Load(settings)
	if err != nil {
		return nil, err
	}
	effective := &effectivePolicy{
		Digest: rulebook.Policy.Digest(), Relaxations: rulebook.Relaxations(settings), Rules: rulebook.Policy.Rules(),
		Rates: rulebook.Rates, Callers: rulebook.Declared, DeniedIdentities: rulebook.Denied, Listeners: settings.Listeners(),
		ReservedDomains: policy.ReservedDomains(), BuiltinRanges: policy.BuiltinRanges(),
	}
	effective.Rules.Annex = "" // It holds the rates, which have their own place.
	upstream, err := settings.Upstream()
	if upstream != nil {
		effective.UpstreamProxy = upstream.Scheme + "://" + upstream.Host
	}
	return effective, err
}

func (e *effectivePolicy) print(out io.Writer) error {
	table := newTable(out)
	fmt.Fprintf(table, "Digest %s\n\nRelaxations\n", e.Digest)
	if len(e.Relaxations) == 0 {
		fmt.Fprintln(table, "  none")
	}
	for _, relaxation := range e.Relaxations {
		fmt.Fprintf(table, "  %s\n", relaxation)
	}

	fmt.Fprint(table, "\nRules\n  urls\thttps:// to a DNS name, without credentials or a fragment; "+
		"no redirect is followed\n")
	printRow(table, "allow_ports", slices.Concat([]uint16{443}, e.Rules.AllowPorts), "")
	printRow(table, "own_domains", e.Rules.OwnDomains, "none")
	printRow(table, "deny_hosts", e.Rules.DenyHosts, "none")
	printRow(table, "direct_hosts", e.Rules.DirectHosts, "")
	printRow(table, "allow_hosts", e.Rules.AllowHosts, "every host that no rule denies")
	printRow(table, "deny_cidrs", e.Rules.DenyCIDRs, "none")
	printRow(table, "allow_cidrs", e.Rules.AllowCIDRs, "none")
	printRow(table, "dev_origins", e.Rules.DevOrigins, "none")
	printRow(table, "own_listener", e.Listeners, "none")
	fmt.Fprintf(table, "  org_rate\t%s\n  account_rate\t%s\n", describeLimit(e.Rates.Org),
		describeLimit(e.Rates.Account))
	printRow(table, "upstream proxy", strings.Fields(e.UpstreamProxy), "none")
	printRoutes(table, e.Rules.Routes)
	e.printCallers(table)
	printTenants(table, "Organization", e.Rules.Orgs, e.Rates.Orgs)
	printTenants(table, "Account", e.Rules.Accounts, e.Rates.Accounts)

	fmt.Fprintf(table, "\nReserved names: any single label, and these with all under them\n  %s\n",
		strings.Join(e.ReservedDomains, " "))
	fmt.Fprint(table, "\nDenied addresses: allow_cidrs lifts all but the sealed; "+
		"64:ff9b::/96 is judged by the IPv4 address inside\n")
	for _, r := range e.BuiltinRanges {
		fmt.Fprintf(table, "  %s\t%s\t%s", r.Prefix, r.Name, r.Source)
		if r.Sealed {
			fmt.Fprint(table, "\tsealed")
		}
		fmt.Fprintln(table)
	}
	return table.Flush()
}

func (e *effectivePolicy) printCallers(table io.Writer) {
	if e.Callers != nil && len(e.Callers) == 0 {
		fmt.Fprint(table, "\nCallers\n  nobody, but for the holder of POSTERN_TOKEN\n")
	}
	if len(e.Certificates)+len(e.JWTSubjects) > 0 {
		fmt.Fprint(table, "\nShut out\n")
		printRow(table, "deny_certificates", e.Certificates, "")
		printRow(table, "deny_jwt_subjects", e.JWTSubjects, "")
	}
	for _, name := range slices.Sorted(maps.Keys(e.Callers)) {
		caller := e.Callers[name]
		fmt.Fprintf(table, "\nCaller %q\n", name)
		for _, hash := range caller.TokenHashes {
			fmt.Fprintf(table, "  token_sha256\t%x\n", hash)
		}
		printRow(table, "certificates", caller.Certificates, "")
		printRow(table, "jwt_subjects", caller.JWTSubjects, "")
		printRow(table, "can", caller.Can, "nothing")
		if !slices.Contains(caller.Can, string(auth.Admin)) {
			printRow(table, "orgs", caller.Orgs, name)
			printRow(table, "accounts", caller.Accounts, "as orgs")
		}
		printRow(table, "keys", caller.Keys, "none")
		printHosts(table, e.Rules.Callers[name])
		printRoutes(table, e.Rules.CallerRoutes[name])
	}
}

func printHosts(table io.Writer, hosts policy.HostRules) {
	printRow(table, "deny_hosts", hosts.DenyHosts, "")
	printRow(table, "direct_hosts", hosts.DirectHosts, "")
	printRow(table, "allow_hosts", hosts.AllowHosts, "")
	if hosts.Report {
		fmt.Fprintln(table, "  mode\treport")
	}
}

// printRow leaves out an empty list, unless there are words for one.
func printRow[T any](table io.Writer, name string, entries []T, ifEmpty string) {
	if len(entries) == 0 && ifEmpty != "" {
		fmt.Fprintf(table, "  %s\t%s\n", name, ifEmpty)
	}
	for _, entry := range entries {
		fmt.Fprintf(table, "  %s\t%v\n", name, entry)
		name = ""
	}
}

func printTenants(table io.Writer, kind string, hosts map[string]policy.HostRules, limits map[string]ratelimit.Limit) {
	names := slices.AppendSeq(slices.Collect(maps.Keys(hosts)), maps.Keys(limits))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		fmt.Fprintf(table, "\n%s %q\n", kind, name)
		printHosts(table, hosts[name])
		if limit, own := limits[name]; own {
			fmt.Fprintf(table, "  rate\t%s\n", describeLimit(limit))
		}
	}
}

func describeLimit(limit ratelimit.Limit) string {
	if limit.Rate == ratelimit.Off() {
		return "off"
	}
	return fmt.Sprintf("%s, burst %d", limit.Rate, limit.Burst)
}

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/config"
	"github.com/postern/postern/internal/egress"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
	"github.com/postern/postern/resolver"
)

type checkFlags struct {
	asJSON, offline, endpoints bool
	resolve                    []string
	sender                     proxy.Sender
	expect, method             string
}

// expectations are the values of --expect. "refused" is any of the codes, and so
// never a failure of DNS.
var expectations = []proxy.Code{
	"allowed", "refused", policy.URLInvalid, policy.SchemeNotHTTPS, policy.CredentialsInURL,
	policy.FragmentInURL, policy.IPLiteral, policy.PortNotAllowed, policy.ReservedName, policy.OwnDomain,
	policy.HostDenied, policy.HostNotAllowed, policy.RequestNotAllowed, policy.AddressDenied, policy.Forbidden,
}

func meets(verdict wire.Verdict, expected proxy.Code) bool {
	return expected == "allowed" && verdict.Allowed || expected == "refused" && wire.IsRefusal(verdict.Code) ||
		expected == verdict.Code
}

func checkCommand() *cobra.Command {
	var flags checkFlags
	cmd := &cobra.Command{
		Use:   "check [flags] (URL... | --endpoints)",
		Short: "Explain whether URLs may be sent to",
		Long: "Judge each URL, its DNS answer and its addresses under the same settings as serve.\n" +
			"It connects to no target. " +
			"\"-\" reads a URL from each line of standard input, where # starts a comment.\n" +
			"The exit status is 0 only if every URL is allowed, or is as --expect says.",
		Example: "  postern check https://hooks.acme.com/in\n  postern check --json --offline - < urls.txt\n" +
			"  postern check --policy policy.yaml --org acme --expect host_denied https://pastebin.com/\n" +
			"  postern check --caller billing --method POST http://api.stripe.com/v1/charges\n" +
			"  postern check --policy new.yaml --endpoints",
		Args: func(cmd *cobra.Command, urls []string) error {
			if !flags.endpoints {
				return cobra.MinimumNArgs(1)(cmd, urls)
			}
			if flags.method != "" {
				return errors.New("--endpoints, --method: give one of them; no route applies to an endpoint")
			}
			if len(urls) > 0 {
				return errors.New("--endpoints: judges the stored URLs, so give no other")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, urls []string) error { return check(cmd, flags, urls) },
	}
	cmd.Flags().BoolVar(&flags.asJSON, "json", false, "print a line of JSON for each URL")
	cmd.Flags().BoolVar(&flags.offline, "offline", false, "judge the URL alone, without DNS")
	cmd.Flags().StringSliceVar(&flags.resolve, "resolve", nil, "`addresses` that stand in for the DNS answer")
	cmd.Flags().StringVar(&flags.sender.Org, "org", "", "apply the host lists of the organization of this `name` too")
	cmd.Flags().StringVar(&flags.sender.Account, "account", "",
		"apply the host lists of the account of this `name` too")
	cmd.Flags().StringVar(&flags.sender.Caller, "caller", "", "apply the lists of the caller of this `name` too")
	cmd.Flags().StringVar(&flags.method, "method", "",
		"judge a fetch of this `method`, or with CONNECT a tunnel, so that routes apply")
	cmd.Flags().BoolVar(&flags.endpoints, "endpoints", false,
		"judge the stored endpoints, or those of --org, --account or --caller")
	cmd.Flags().StringVar(&flags.expect, "expect", "allowed",
		"the `verdict` that counts as yes: allowed, refused or a refusal's code")
	addPolicyFlag(cmd)
	return cmd
}

func check(cmd *cobra.Command, flags checkFlags, args []string) error {
	wire.Trim(&flags.sender.Org, &flags.sender.Account, &flags.sender.Caller, &flags.expect)
	expected := proxy.Code(strings.ToLower(flags.expect))
	if !slices.Contains(expectations, expected) {
		return fmt.Errorf("--expect: %q is not one of %s", flags.expect, wire.Join(expectations))
	}
	if flags.offline && cmd.Flags().Changed("resolve") {
		return errors.New("--offline, --resolve: give one of them; neither asks DNS")
	}
	settings, err := loadSettingsWithPolicy(cmd)
	if err != nil {
		return err
	}
	judge, err := newJudge(cmd, flags, settings)
	if err != nil {
		return err
	}
	if judge.rulebook.Callers.Named(flags.sender.Caller) == nil {
		return fmt.Errorf("--caller: %q is not among the policy's callers", flags.sender.Caller)
	}
	checked, unexpected := 0, 0
	report := func(verdict checkedURL) error {
		checked++
		if !meets(verdict.Verdict, expected) {
			unexpected++
		}
		if flags.asJSON {
			return printJSON(cmd, verdict)
		}
		return printVerdict(cmd.OutOrStdout(), verdict)
	}
	if flags.endpoints {
		err = judge.endpoints(cmd.Context(), settings, flags.sender, report)
		if err == nil {
			cmd.PrintErrf("endpoints judged: %d\n", checked)
		}
	} else {
		err = eachURL(args, cmd.InOrStdin(), expected == "refused", func(url string) error {
			return report(checkedURL{Verdict: wire.NewVerdict(url, new(judge.url(cmd.Context(), url, flags.sender)))})
		})
	}
	switch {
	case err != nil:
		return err
	case unexpected > 0 && cmd.Flags().Changed("expect"):
		return refusal{fmt.Errorf("the verdict is not %s for %d of %s", expected, unexpected, wire.Plural(checked, "URL"))}
	case unexpected > 0:
		return errNo
	}
	return nil
}

// checkedURL is a verdict, and whose URL it is if that is an endpoint's.
type checkedURL struct {
	wire.Verdict
	EndpointID string `json:"endpoint_id,omitempty"`
	Org        string `json:"org,omitempty"`
}

// judge gives verdicts with the DNS answers that the flags ask for.
type judge struct {
	rulebook *egress.Rulebook
	url      func(context.Context, string, proxy.Sender) proxy.Attempt
}

func newJudge(cmd *cobra.Command, flags checkFlags, settings *config.Settings) (judge, error) {
	use, err := egress.UseOf(flags.method)
	if err != nil {
		return judge{}, fmt.Errorf("--%w", err)
	}
	if !flags.offline && !cmd.Flags().Changed("resolve") {
		pipeline, err := egress.New(settings, egress.Hooks{})
		if err != nil {
			return judge{}, err
		}
		return judge{pipeline.Rulebook(), func(ctx context.Context, url string, sender proxy.Sender) proxy.Attempt {
			return pipeline.LookUp(ctx, url, sender, use)
		}}, nil
	}

	var addrs []netip.Addr
	for _, text := range flags.resolve {
		addr, err := netip.ParseAddr(strings.Trim(text, " []"))
		if err != nil {
			return judge{}, fmt.Errorf("--resolve: %q is not an IP address", text)
		}
		addrs = append(addrs, addr)
	}
	if !flags.offline && len(addrs) == 0 {
		return judge{}, errors.New("--resolve: needs at least one IP address")
	}
	rulebook, err := egress.Load(settings)
	return judge{rulebook, func(_ context.Context, url string, sender proxy.Sender) proxy.Attempt {
		return rulebook.JudgeUse(url, sender, use, resolver.Answer{Addrs: addrs})
	}}, err
}

func eachURL(args []string, stdin io.Reader, strict bool, visit func(url string) error) error {
	for _, arg := range args {
		var err error
		if arg == "-" {
			err = eachListedURL(stdin, strict, visit)
		} else {
			err = visit(arg)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func printVerdict(out io.Writer, verdict checkedURL) error {
	var text strings.Builder
	if verdict.Allowed {
		fmt.Fprintf(&text, "allowed  %q\n", verdict.URL)
	} else {
		fmt.Fprintf(&text, "refused  %q\n  code       %s\n  why        %s\n", verdict.URL, verdict.Code, verdict.Detail)
	}
	if verdict.WouldRefuse != "" {
		fmt.Fprintf(&text, "  enforced   %s\n", verdict.WouldRefuse)
	}
	fmt.Fprintf(&text, "  rule       %s\n", verdict.Rule)
	if verdict.EndpointID != "" {
		fmt.Fprintf(&text, "  endpoint   %s of %q\n", verdict.EndpointID, verdict.Org)
	}
	if len(verdict.CNAMEs) > 0 {
		fmt.Fprintf(&text, "  aliases    %s\n", strings.Join(verdict.CNAMEs, " > "))
	}
	if len(verdict.Addresses) > 0 {
		fmt.Fprintf(&text, "  addresses  %s\n", strings.Trim(fmt.Sprint(verdict.Addresses), "[]"))
	}
	_, err := io.WriteString(out, text.String())
	return err
}

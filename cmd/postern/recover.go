package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/wire"
)

type recoverFlags struct {
	org                              string
	since, until                     time.Time
	includeDelivered, dryRun, asJSON bool
}

// endpointRecovery is what became of one endpoint.
type endpointRecovery struct {
	EndpointID string `json:"endpoint_id"`
	Name       string `json:"name"`
	wire.Recovered
	Error string `json:"error,omitempty"`
}

func recoverCommand() *cobra.Command {
	r := new(recoverFlags)
	cmd := &cobra.Command{
		Use:   "recover (ENDPOINT... | --org ORG)",
		Short: "Send endpoints all that they have missed, now",
		Long: "Queue what the endpoints have missed, and try again now what waits for a retry.\n" +
			"Without --since and --until, that is all since each was created, and one that is disabled is enabled.\n" +
			"--org leaves out those that were disabled by hand.\n" + callsTheServer,
		Example: "  postern recover --org acme\n  postern recover \"$ENDPOINT\" --since 6h --dry-run",
		PreRunE: refuseBlanks,
		RunE:    r.run,
	}
	flags := cmd.Flags()
	flags.StringVar(&r.org, "org", "", "the `organization`, for all of its endpoints")
	flags.Func("since", "only events from this `time`, date or age on", timeInto(&r.since))
	flags.Func("until", "only events from before this `time`, date or age", timeInto(&r.until))
	flags.BoolVar(&r.includeDelivered, "include-delivered", false, "send those again too that have arrived")
	flags.BoolVar(&r.dryRun, "dry-run", false, "only count")
	flags.BoolVar(&r.asJSON, "json", false, "print JSON")
	return cmd
}

func (r *recoverFlags) run(cmd *cobra.Command, ids []string) error {
	if len(ids) == 0 && r.org == "" {
		return errors.New("give the ids of endpoints, or --org for all of an organization's")
	}
	c, err := newClient()
	if err != nil {
		return err
	}
	endpoints, err := r.find(cmd.Context(), c, ids)
	if err != nil {
		return err
	}
	var results []endpointRecovery
	for _, e := range endpoints {
		result := endpointRecovery{EndpointID: e.ID, Name: e.Name}
		var failure error
		result.Recovered, failure = r.recover(cmd.Context(), c, &e)
		if failure != nil {
			result.Error, err = failure.Error(), errNo
		}
		results = append(results, result)
	}
	if r.asJSON {
		return cmp.Or(printJSON(cmd, wire.List[endpointRecovery]{Items: results}), err)
	}
	return cmp.Or(r.print(cmd.OutOrStdout(), results), err)
}

func (r *recoverFlags) find(ctx context.Context, c *client, ids []string) (endpoints []wire.Endpoint, err error) {
	for _, id := range ids {
		e, err := get[wire.Endpoint](ctx, c, route("/v1/endpoints/"+escaped(id), "org", r.org))
		if err != nil {
			return nil, err
		}
		endpoints = append(endpoints, e)
	}
	if len(ids) > 0 {
		return endpoints, nil
	}
	err = eachItem(ctx, c, func(e wire.Endpoint) error {
		if e.DisabledReason != wire.DisabledByHand && e.Status != wire.EndpointPending {
			endpoints = append(endpoints, e)
		}
		return nil
	}, "/v1/endpoints", "org", r.org)
	if err == nil && len(endpoints) == 0 {
		err = refusal{errors.New("the organization has no endpoint, but for any that are pending or were disabled by hand")}
	}
	return endpoints, err
}

func (r *recoverFlags) recover(ctx context.Context, c *client, e *wire.Endpoint) (wire.Recovered, error) {
	path := "/v1/endpoints/" + e.ID
	if r.since.IsZero() && r.until.IsZero() && !r.includeDelivered {
		body, _ := json.Marshal(wire.Enabling{Recover: true, DryRun: r.dryRun}) //nolint:errchkjson // Flags always encode.
		enabled, err := call[wire.Endpoint](ctx, c, http.MethodPost, path+"/enable", body)
		return *cmp.Or(enabled.Recovered, new(wire.Recovered)), err
	}
	if r.since.IsZero() && !r.until.IsZero() && !r.until.After(e.CreatedAt) { // It did not exist yet.
		return wire.Recovered{}, nil
	}
	body, _ := json.Marshal(wire.Recovery{ //nolint:errchkjson // Texts and flags always encode.
		Since: stampUnlessZero(cmp.Or(r.since, e.CreatedAt)), Until: stampUnlessZero(r.until),
		IncludeDelivered: r.includeDelivered, DryRun: r.dryRun,
	})
	return call[wire.Recovered](ctx, c, http.MethodPost, path+"/recover", body)
}

func (r *recoverFlags) print(out io.Writer, results []endpointRecovery) error {
	table := newTable(out)
	fmt.Fprintln(table, "ENDPOINT\tNAME\tQUEUED\tHASTENED\tNOT MISSED\tLEFT OUT")
	for _, e := range results {
		if e.Error != "" {
			fmt.Fprintf(table, "%s\t%s\t%s\n", e.EndpointID, cell(e.Name), e.Error)
			continue
		}
		fmt.Fprintf(table, "%s\t%s\t%d\t%d\t%d\t%d\n", e.EndpointID, cell(e.Name), e.Queued, e.Hastened, e.NotMissed,
			e.WhilePending+e.WhileRevoked+e.FilteredOut+e.Skipped)
	}
	if r.dryRun {
		fmt.Fprintln(table, dryRunNote)
	}
	return table.Flush()
}

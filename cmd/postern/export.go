package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/ingress/pages"
	"github.com/postern/postern/internal/wire"
)

func exportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export --org ORG",
		Short: "Print all that is stored for an organization, as JSON",
		Long: "Print one JSON object with the organization, its endpoints, its events with their content, and its\n" +
			"deliveries with their attempts. It holds no secret, and nothing of your policy or network.\n" + callsTheServer,
		Example: "  postern export --org acme > acme.json",
		Args:    cobra.NoArgs,
	}
	org := cmd.Flags().String("org", "", "the `organization`")
	cmd.Flags().Bool("json", true, "print JSON, as it always does")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if isBlank(*org) {
			return errors.New("--org: is missing; name the organization")
		}
		c, err := newClient()
		if err != nil {
			return err
		}
		x := export{client: c, org: *org, out: bufio.NewWriter(cmd.OutOrStdout())}
		return cmp.Or(x.run(cmd.Context()), x.out.Flush())
	}
	return cmd
}

// export writes one item at a time, so that an organization of any size fits. After an error its JSON is not closed.
type export struct {
	*client
	org string
	out *bufio.Writer
}

type exportedEvent struct {
	wire.EventRow
	wire.Content
}

type exportedDelivery struct {
	wire.Delivery
	// Payload is set for a delivery to a URL of its own, which has no event.
	Payload string `json:"payload,omitempty"`
}

func (x export) run(ctx context.Context) error {
	organization, err := get[json.RawMessage](ctx, x.client, "/v1/orgs/"+escaped(x.org))
	if err != nil {
		return err
	}
	fmt.Fprintf(x.out, `{"organization":%s`, organization)
	err = exportList(ctx, x, "endpoints", func(e wire.Endpoint) (wire.Endpoint, error) { return e, nil })
	if err == nil {
		err = exportList(ctx, x, "events", func(e wire.EventRow) (exportedEvent, error) {
			return get[exportedEvent](ctx, x.client, route("/v1/events/"+escaped(e.ID), "org", x.org))
		})
	}
	if err == nil {
		err = exportList(ctx, x, "deliveries", func(d wire.DeliveryRow) (exportedDelivery, error) {
			return x.delivery(ctx, d.ID)
		})
	}
	if err == nil {
		_, err = fmt.Fprintln(x.out, "}")
	}
	return err
}

func (x export) delivery(ctx context.Context, id string) (exportedDelivery, error) {
	d, err := get[exportedDelivery](ctx, x.client, "/v1/deliveries/"+id)
	for i, attempt := range d.Attempts {
		d.Attempts[i] = pages.ForCustomers(attempt)
	}
	if err != nil || d.EventType != "" {
		return d, err
	}
	payload, err := x.read(ctx, http.MethodGet, "/v1/deliveries/"+id+"/payload", nil)
	if err != nil {
		return d, fmt.Errorf("the payload of %s cannot be read: %w", id, err)
	}
	d.Payload = string(payload)
	return d, nil
}

// exportList writes a member that has an item for each row of a list, but for those that expire meanwhile.
func exportList[Row, Item any](ctx context.Context, x export, name string, complete func(Row) (Item, error)) error {
	fmt.Fprintf(x.out, ",\n%q:[", name)
	encoder, separator := json.NewEncoder(x.out), "\n"
	encoder.SetEscapeHTML(false)
	err := eachItem(ctx, x.client, func(row Row) error {
		item, err := complete(row)
		if isNotFound(err) {
			return nil
		}
		if err != nil {
			return err
		}
		fmt.Fprint(x.out, separator)
		separator = ","
		return encoder.Encode(item)
	}, "/v1/"+name, "org", x.org)
	fmt.Fprint(x.out, "]")
	return err
}

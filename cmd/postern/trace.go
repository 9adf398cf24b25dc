package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/wire"
)

// story is all that is known of an event, or of one of its deliveries. Event is nil for a delivery to a URL of its own.
type story struct {
	Event      *wire.EventRow    `json:"event,omitempty"`
	Deliveries []wire.Delivery   `json:"deliveries"`
	PassedOver []wire.PassedOver `json:"passed_over"`
}

var passReasons = map[wire.PassReason]string{
	wire.NotListed:     "the event's endpoint_ids did not list it",
	wire.OtherType:     "it did not want events of this type",
	wire.OtherChannel:  "it shared no channel with the event",
	wire.WasDisabled:   "it was disabled",
	wire.WasPending:    "it had not passed its challenge",
	wire.WasRevoked:    "its owner was revoked",
	wire.WasFiltered:   "the event did not pass its filter",
	wire.ReasonUnknown: "the reason was not kept",
}

func traceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "trace ID",
		Short:   "Tell who got an event or a delivery, and why the others did not",
		Long:    "Print each delivery of an event with its attempts, and each endpoint that got none.\n" + callsTheServer,
		Example: "  postern trace evt_42 --org acme",
		Args:    cobra.ExactArgs(1),
		PreRunE: refuseBlanks,
	}
	org := cmd.Flags().String("org", "", "the `organization`, if several have an event of that id")
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := newClient()
		if err != nil {
			return err
		}
		found, err := c.trace(cmd.Context(), args[0], *org)
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(cmd, found)
		}
		return found.print(cmd.OutOrStdout(), func(id, org string) string {
			// It may have been deleted, and its id may be another organization's by now.
			e, _ := get[wire.Endpoint](cmd.Context(), c, route("/v1/endpoints/"+escaped(id), "org", org))
			return strings.TrimSuffix(cell(id)+" "+cell(e.Name), " -")
		})
	}
	return cmd
}

// trace tries the id as an event's first, since a publisher can choose any. Then it tries it as a delivery's, and
// last as the event_id of deliveries to URLs of their own.
func (c *client) trace(ctx context.Context, id, org string) (*story, error) {
	found := &story{Deliveries: []wire.Delivery{}, PassedOver: []wire.PassedOver{}}
	addDelivery := func(row wire.DeliveryRow) error {
		d, err := get[wire.Delivery](ctx, c, route("/v1/deliveries/"+escaped(row.ID), "org", org))
		if err == nil {
			found.Deliveries = append(found.Deliveries, d)
		}
		return err
	}
	event, err := get[wire.Event](ctx, c, route("/v1/events/"+escaped(id), "org", org))
	if err == nil {
		found.Event, found.PassedOver = &event.EventRow, event.PassedOver
		for _, row := range event.Deliveries {
			if err := addDelivery(row); err != nil {
				return nil, err
			}
		}
		return found, nil
	}
	if isNotFound(err) {
		err = addDelivery(wire.DeliveryRow{ID: id})
	}
	if isNotFound(err) {
		err = eachItem(ctx, c, addDelivery, "/v1/deliveries", "event_id", id, "org", org)
	}
	if err == nil && len(found.Deliveries) == 0 {
		err = refusal{errors.New("no event or delivery has that id: it was never published, is another organization's, " +
			"or has been erased or outlived POSTERN_RETENTION")}
	}
	return found, err
}

func (s *story) print(out io.Writer, endpoint func(id, org string) string) error {
	table := newTable(out)
	if e := s.Event; e != nil {
		fmt.Fprintf(table, "event %s of %s, of type %s, was published at %s\n", cell(e.ID), cell(e.Org), cell(e.Type),
			stamp(e.CreatedAt))
		if len(s.Deliveries)+len(s.PassedOver) == 0 {
			fmt.Fprintln(table, "the organization had no endpoint then")
		}
	}
	for _, d := range s.Deliveries {
		to := cell(d.Host)
		if d.EventType != "" {
			to = "endpoint " + endpoint(d.EndpointID, d.Org) + " at " + to
		}
		fmt.Fprintf(table, "\n%s: %s of %s to %s%s\n", d.Status, d.ID, cell(d.EventID), to, describeWait(&d.DeliveryRow))
		if len(d.Attempts) > 0 {
			fmt.Fprintln(table, "  TIME\tTRIGGER\tCODE\tSTATUS\tMS\tDETAIL")
		}
		for _, a := range d.Attempts {
			fmt.Fprintf(table, "  %s\t%s\t%s\t%d\t%d\t%s\n", stamp(a.StartedAt), a.Trigger, a.Code, a.Status, a.DurationMS,
				cell(a.Detail))
		}
	}
	if len(s.PassedOver) > 0 {
		fmt.Fprintln(table)
	}
	for _, passed := range s.PassedOver {
		fmt.Fprintf(table, "passed over: endpoint %s, as %s (%s)\n", endpoint(passed.EndpointID, s.Event.Org),
			passReasons[passed.Reason], passed.Reason)
	}
	return table.Flush()
}

func describeWait(d *wire.DeliveryRow) string {
	switch {
	case d.BlockedBy != "":
		return "; it waits behind " + d.BlockedBy
	case d.Reason != "":
		return " (" + d.Reason + ")"
	case d.NextAttemptAt != nil:
		return "; its next attempt is at " + stamp(*d.NextAttemptAt)
	}
	return ""
}

package outbox_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/internal/config/policyfile"
	"github.com/postern/postern/internal/wire"
)

// A way in that forgot a right must get nothing from the Outbox.
func TestEveryMethodChecksARightItself(t *testing.T) {
	// These take a token of the portal or the console for their right, tell nothing of a tenant's, or only resolve a name.
	exempt := []string{
		"OpenPortalLink", "PortalSession", "EndPortalSession", "EndPortalLink", "BeginForm", "AnswerForm", "FormAnswer",
		"Stats", "OrgKnownAs", "EndpointIDOf", "SignOut", "SignedOut",
	}
	simulate(t, func(s *sim) {
		endpoint := s.create()
		file := must(policyfile.Parse("policy.yaml", []byte(`callers: {sender: {can: [send], orgs: ["*"]}}`)))
		ctx := auth.With(s.t.Context(), must(auth.NewDirectory(file, "")).Named("sender"))
		// Enough input for the call to get as far as its right.
		samples := []any{
			ctx, endpoint, wire.Recovery{Since: "2000-01-01T00:00:00Z"}, wire.NewBatch{Events: []wire.NewEvent{{}}},
			wire.NewPortalLink{Org: "acme"},
		}
		o := reflect.ValueOf(s.Outbox)
		for method, call := range o.Methods() {
			if slices.Contains(exempt, method.Name) {
				continue
			}
			var args []reflect.Value
			for in := range call.Type().Ins() {
				args = append(args, reflect.Zero(in))
				for _, sample := range samples {
					if reflect.TypeOf(sample).AssignableTo(in) {
						args[len(args)-1] = reflect.ValueOf(sample)
					}
				}
			}
			results := call.Call(args)
			if err, _ := results[len(results)-1].Interface().(error); err == nil || !strings.Contains(err.Error(), "callers.sender.can") {
				s.t.Errorf("%s: got %v", method.Name, err)
			}
		}
	})
}

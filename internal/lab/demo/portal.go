package demo

import (
	"context"
	"encoding/json"
	"net"
	"net/http"
	"time"

	"github.com/postern/postern/internal/wire"
)

// portalOrg has endpoints that work and one that fails, and so something to mend.
const portalOrg = "meadow"

// openApplication plays the application's part, and returns its address. A link to the portal
// works once, so this makes a new one for each visit.
func (s *Stage) openApplication(ctx context.Context) (string, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	address := "http://" + listener.Addr().String() + "/webhooks"
	mux := http.NewServeMux()
	mux.HandleFunc("GET /webhooks", func(w http.ResponseWriter, r *http.Request) {
		link, err := post[wire.PortalLink](r.Context(), s, "/v1/portal-links",
			wire.NewPortalLink{Org: portalOrg, ReturnURL: address})
		if err != nil {
			wire.AsProblem(err).Write(w)
			return
		}
		http.Redirect(w, r, link.URL, http.StatusSeeOther)
	})
	application := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	go application.Serve(listener) //nolint:errcheck // It ends when it is closed.
	context.AfterFunc(ctx, func() { _ = application.Close() })
	return address, nil
}

func (s *Stage) fillCatalogue(ctx context.Context) error {
	for _, event := range events {
		body, err := json.Marshal(wire.TypeDescription{Description: event.description, Example: sampleData(0)})
		if err == nil {
			_, err = call[wire.CatalogueEntry](ctx, s, http.MethodPut, "/v1/event-types/"+event.kind, body)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

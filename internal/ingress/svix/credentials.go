package svix

import (
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/postern/postern/internal/outbox/profile"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/signer"
)

const secretPrefix = "whsec_"

// Secret is an endpoint's, and the body that rotates it.
type Secret struct {
	Key                string `json:"key"`
	GracePeriodSeconds *int   `json:"gracePeriodSeconds,omitempty"`
}

// Headers are an endpoint's. Of the sensitive ones only the names are shown.
type Headers struct {
	Headers   wire.Headers `json:"headers"`
	Sensitive []string     `json:"sensitive"`
}

// HeadersPatch removes a header whose value is null.
type HeadersPatch struct {
	Headers       map[string]*string `json:"headers"`
	DeleteHeaders []string           `json:"deleteHeaders,omitempty"`
}

type headersIn struct {
	Headers wire.Headers `json:"headers"`
}

var (
	sensitiveName = regexp.MustCompile(`(?i)auth|token|key|secret|pass|cookie|sign|credential|session`)
	errNoHeaders  = wire.BadField("headers", "is missing")
)

// withPrefix completes a secret, which Svix also takes as bare base64. That has no "_", so another prefix stays to be refused.
func withPrefix(secret string) string {
	secret = strings.TrimSpace(secret)
	if secret == "" || strings.Contains(secret, "_") {
		return secret
	}
	return secretPrefix + secret
}

func (s *server) addCredentialRoutes() {
	onEndpoint(s, operation{pattern: "GET " + endpointPath + "/secret"}, func(c *call, e *wire.Endpoint, _ *none) (Secret, error) {
		secrets, err := s.Outbox.EndpointSecrets(c.context(), c.ref(e.ID))
		return Secret{Key: secrets.Secret}, err
	})
	onEndpoint(s, operation{pattern: "POST " + endpointPath + "/secret/rotate", status: http.StatusNoContent},
		func(c *call, e *wire.Endpoint, in *Secret) (wire.Rotated, error) {
			rotation := wire.Rotation{Secret: in.Key}
			if e.Scheme == signer.Standard {
				rotation.Secret = withPrefix(in.Key)
			}
			if in.GracePeriodSeconds != nil {
				rotation.Overlap = fmt.Sprintf("%ds", *in.GracePeriodSeconds)
			}
			if e.Profile != profile.Svix && in.Key == "" {
				return wire.Rotated{}, wire.BadField("key", "is needed, as this endpoint's secret cannot be read back")
			}
			return c.NoteRotation(s.Outbox.RotateSecret(c.context(), c.ref(e.ID), rotation))
		})
	route(s, operation{pattern: "GET " + endpointPath + "/headers"}, (*call).headers)
	onEndpoint(s, operation{pattern: "PUT " + endpointPath + "/headers", status: http.StatusNoContent},
		func(c *call, e *wire.Endpoint, in *headersIn) (wire.Endpoint, error) {
			if in.Headers == nil {
				return wire.Endpoint{}, errNoHeaders
			}
			change := wire.EndpointChange{EndpointOptions: wire.EndpointOptions{Headers: wire.Some(in.Headers)}}
			return c.NoteChanges(s.Outbox.ChangeEndpoint(c.context(), c.ref(e.ID), change))
		})
	onEndpoint(s, operation{pattern: "PATCH " + endpointPath + "/headers", status: http.StatusNoContent},
		func(c *call, e *wire.Endpoint, in *HeadersPatch) (wire.Endpoint, error) {
			if in.Headers == nil && in.DeleteHeaders == nil {
				return wire.Endpoint{}, errNoHeaders
			}
			changes := map[string]*string{}
			for _, name := range in.DeleteHeaders {
				changes[name] = nil
			}
			maps.Copy(changes, in.Headers)
			return c.NoteChanges(s.Outbox.ChangeHeaders(c.context(), c.ref(e.ID), changes))
		})
}

// headers calls them all sensitive, unless the outbox lets the caller read them back.
func (c *call) headers(*none) (Headers, error) {
	e, err := c.endpointInPath()
	if err != nil {
		return Headers{}, err
	}
	shown := Headers{Headers: wire.Headers{}, Sensitive: []string{}}
	secrets, err := c.Outbox.EndpointSecrets(c.context(), c.ref(e.ID))
	if err != nil && wire.AsProblem(err).Code == policy.Forbidden {
		shown.Sensitive = append(shown.Sensitive, e.HeaderNames...)
		return shown, nil
	}
	c.SetEndpoint(&e)
	c.Noteworthy = true
	for _, name := range slices.Sorted(maps.Keys(secrets.Headers)) {
		if sensitiveName.MatchString(name) {
			shown.Sensitive = append(shown.Sensitive, name)
		} else {
			shown.Headers[name] = secrets.Headers[name]
		}
	}
	return shown, err
}

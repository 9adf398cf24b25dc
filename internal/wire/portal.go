package wire

import "time"

// NewPortalLink is the body that asks for a link to the portal.
type NewPortalLink struct {
	Org       string           `json:"org"`
	Account   Optional[string] `json:"account,omitzero" nullable:"false" doc:"The user. They own the endpoints that they add, and cannot change another account's."`
	Profile   string           `json:"profile,omitempty" enum:"standard,screenshare,sent,svix" doc:"Decides the scheme and the challenge of new endpoints."`
	ReadOnly  bool             `json:"read_only,omitempty"`
	TTL       string           `json:"ttl,omitempty" doc:"How long the session lasts: 1s to 24h, and 1h if left out."`
	ReturnURL string           `json:"return_url,omitempty" doc:"The application's page, which the portal links back to."`
}

// PortalLink is a link that starts one session.
type PortalLink struct {
	URL       string    `json:"url" doc:"Works once. Keep it out of logs."`
	ExpiresAt time.Time `json:"expires_at" doc:"The end of the link, not of the session."`
}

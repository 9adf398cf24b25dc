package svix

import (
	"cmp"
	"fmt"
	"math"
	"net/url"
	"reflect"
	"strings"
	"time"
	"unicode"

	"github.com/postern/postern/internal/outbox/profile"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/ratelimit"
)

// Endpoint has the names of both versions of the SDKs for its types and its rate.
type Endpoint struct {
	endpointBase
	Metadata wire.Metadata `json:"metadata"`
}

type endpointBase struct {
	ID           string    `json:"id"`
	UID          *string   `json:"uid"`
	URL          string    `json:"url"`
	Description  string    `json:"description"`
	Disabled     bool      `json:"disabled"`
	Channels     []string  `json:"channels"`
	EventTypes   []string  `json:"eventTypes,omitzero"`
	FilterTypes  []string  `json:"filterTypes"`
	ThrottleRate *int      `json:"throttleRate,omitzero"`
	RateLimit    *int      `json:"rateLimit"`
	Version      int       `json:"version"`
	CreatedAt    time.Time `json:"createdAt"`
	UpdatedAt    time.Time `json:"updatedAt"`
}

// endpointIDOf spells the UUID of an endpoint that has no alias as Svix's ids look.
func endpointIDOf(id, alias string) string {
	return cmp.Or(alias, "ep_"+strings.ReplaceAll(id, "-", ""))
}

func (c *call) viewEndpoint(e wire.Endpoint, err error) (Endpoint, error) {
	var perSecond *int
	var rate ratelimit.Rate
	if e.Rate != "" && rate.UnmarshalText([]byte(e.Rate)) == nil {
		perSecond = new(int(math.Ceil(float64(rate.Count) / rate.Per.Seconds())))
	}
	return Endpoint{Metadata: orEmpty(e.Metadata), endpointBase: endpointBase{
		ID: endpointIDOf(e.ID, e.Alias), UID: orNull(e.UID), URL: e.URL, Description: *cmp.Or(e.Description, &e.Name),
		Disabled: e.Status != wire.EndpointActive, Channels: e.Channels,
		EventTypes: unlessStrict(c, e.EventTypes), FilterTypes: e.EventTypes,
		ThrottleRate: unlessStrict(c, perSecond), RateLimit: perSecond, Version: 1,
		CreatedAt: e.CreatedAt, UpdatedAt: e.UpdatedAt,
	}}, err
}

// EndpointIn is the body that creates, replaces or changes an endpoint.
type EndpointIn struct {
	URL          wire.Optional[string]        `json:"url,omitzero"`
	UID          wire.Optional[string]        `json:"uid,omitzero"`
	Description  wire.Optional[string]        `json:"description,omitzero"`
	Disabled     wire.Optional[bool]          `json:"disabled,omitzero"`
	Channels     wire.Optional[[]string]      `json:"channels,omitzero"`
	EventTypes   wire.Optional[[]string]      `json:"eventTypes,omitzero"`
	FilterTypes  wire.Optional[[]string]      `json:"filterTypes,omitzero"`
	ThrottleRate wire.Optional[int]           `json:"throttleRate,omitzero"`
	RateLimit    wire.Optional[int]           `json:"rateLimit,omitzero"`
	Metadata     wire.Optional[wire.Metadata] `json:"metadata,omitzero"`
	Headers      wire.Optional[wire.Headers]  `json:"headers,omitzero"`
	Secret       string                       `json:"secret,omitempty"`
	Version      *int                         `json:"version,omitempty"`
}

// either takes a field that has two names.
func either[T any](names [2]string, a, b wire.Optional[T]) (wire.Optional[T], error) {
	if a.Value != nil && b.Value != nil && !reflect.DeepEqual(a.Value, b.Value) {
		return a, wire.Invalidf("are one setting, and must not differ").In(names[:]...)
	}
	return wire.Optional[T]{Given: a.Given || b.Given, Value: cmp.Or(a.Value, b.Value)}, nil
}

// options is for a PATCH, or with whole for a call that replaces every field but the headers.
func (in *EndpointIn) options(whole bool) (wire.EndpointOptions, error) {
	types, typesErr := either([2]string{"eventTypes", "filterTypes"}, in.EventTypes, in.FilterTypes)
	rate, rateErr := either([2]string{"throttleRate", "rateLimit"}, in.ThrottleRate, in.RateLimit)
	o := wire.EndpointOptions{
		UID: in.UID, Description: in.Description, Channels: in.Channels, EventTypes: types, Metadata: in.Metadata,
		Rate: wire.Optional[string]{Given: rate.Given},
	}
	if in.Headers.Value != nil {
		o.Headers = in.Headers
	}
	if rate.Value != nil && *rate.Value != 0 {
		o.Rate.Value = new(fmt.Sprintf("%d/s", *rate.Value))
	}
	if whole {
		o.UID.Given, o.Channels.Given, o.EventTypes.Given, o.Metadata.Given, o.Rate.Given = true, true, true, true, true
	}
	if whole || o.Description.Given {
		o.Description = wire.Some(valueOf(o.Description.Value))
	}
	switch {
	case whole && in.URL.Value == nil:
		return o, wire.MissingURL()
	case in.Version != nil && *in.Version != 1:
		return o, wire.BadField("version", "every endpoint has version 1; leave it out")
	}
	return o, cmp.Or(typesErr, rateErr, checkUID("uid", in.UID.Value, "ep_"))
}

// Native returns the call of Postern's own that creates the endpoint.
func (in *EndpointIn) Native(org string) (wire.NewEndpoint, error) {
	options, err := in.options(true)
	if err != nil {
		return wire.NewEndpoint{}, err
	}
	return wire.NewEndpoint{
		Org: org, Name: nameOf(*options.Description.Value, *in.URL.Value), URL: *in.URL.Value, Profile: profile.Svix,
		Secret: withPrefix(in.Secret), Disabled: valueOf(in.Disabled.Value), EndpointOptions: options,
	}, nil
}

// nameOf makes the name that every endpoint needs: the start of its description, or else its host.
func nameOf(description, address string) string {
	words := strings.FieldsFunc(description, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) })
	name := strings.Join(words, " ")
	if parsed, err := url.Parse(strings.TrimSpace(address)); name == "" && err == nil {
		name = parsed.Hostname()
	}
	return fmt.Sprintf("%.64s", cmp.Or(name, "endpoint"))
}

package svix

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/postern/postern/internal/ingress"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
)

type errorOut struct {
	Code   string `json:"code"`
	Detail string `json:"detail"`
}

type validationError struct {
	Detail []validationItem `json:"detail"`
}

type validationItem struct {
	Loc  []string `json:"loc"`
	Msg  string   `json:"msg"`
	Type string   `json:"type"`
}

// fieldNames are Svix's for Postern's, and for its own as the decoder lowers them.
var fieldNames = map[string]string{
	"type": "eventType", "eventtype": "eventType", "data": "payload", "alias": "eventId", "eventid": "eventId",
	"event_types": "eventTypes", "eventtypes": "eventTypes", "filtertypes": "filterTypes", "rate": "throttleRate",
	"throttlerate": "throttleRate", "ratelimit": "rateLimit", "overlap": "gracePeriodSeconds", "ttl": "expiry",
	"schema": "schemas", "cursor": "iterator", "org": "app_id",
}

var errorCodes = map[proxy.Code]string{
	wire.Unauthorized: "authentication_failed", policy.Forbidden: "insufficient_access", wire.IDConflict: "conflict",
}

func isNotFound(err error) bool { return err != nil && wire.AsProblem(err).Code == wire.NotFound }

// refuse answers in Svix's shape. Its SDKs repeat a call only after a 5xx, so a shortage that will pass gets one.
func (c *call) refuse(err error) {
	problem := wire.AsProblem(err).Renamed(func(field string) string { return cmp.Or(fieldNames[field], field) })
	problem = new(*problem)
	problem.Detail = strings.TrimSuffix(problem.Detail, "; /openapi.json lists them")
	problem.Detail = strings.Replace(problem.Detail, "the next_cursor of", "that of", 1)
	switch {
	case problem.Code == wire.IDConflict && slices.Contains(problem.Fields, "id"): // Here only a key chooses an id.
		problem.Detail = "idempotency-key: was used before with another body; send the same again, or use a new key"
	case problem.Cause == wire.CarriesCredentials:
		problem = wire.BadField("url", "is on another host, which would get the endpoint's headers or other credentials; "+
			"remove those first, and set them again afterwards")
		fallthrough
	case problem.Code == proxy.InvalidRequest, problem.Check != nil && problem.Code != proxy.Unavailable:
		problem = problem.WithStatus(http.StatusUnprocessableEntity)
	case problem.Cause == wire.BacklogFull:
		problem = problem.WithStatus(http.StatusServiceUnavailable)
	}
	if !c.ended {
		c.End(0, problem)
	}
	if seconds := problem.RetryAfterHeader(); seconds != "" {
		c.w.Header().Set("Retry-After", seconds)
	}
	if problem.Status == http.StatusUnprocessableEntity {
		wire.WriteJSON(c.w, problem.Status, validationError{[]validationItem{c.itemOf(problem)}})
	} else {
		wire.WriteJSON(c.w, problem.Status, errorOut{cmp.Or(errorCodes[problem.Code], string(problem.Code)), problem.Detail})
	}
	ingress.Drain(c.w, c.r)
}

func (c *call) itemOf(problem *wire.Problem) validationItem {
	item := validationItem{Loc: []string{"body"}, Msg: problem.Detail, Type: "value_error"}
	if c.query == nil || c.r.Method == http.MethodGet { // Only a query that was refused is nil.
		item.Loc[0] = "query"
	}
	item.Loc = append(item.Loc, problem.Fields...)
	if check := problem.Check; check != nil {
		item.Type = string(check.Code)
		grounds := item.Type
		if check.Rule != "" {
			grounds += ", by the rule " + check.Rule
		}
		item.Msg += " (" + grounds + ")"
	}
	return item
}

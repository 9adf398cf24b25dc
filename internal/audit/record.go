package audit

import (
	"bytes"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/postern/postern/internal/egress/oauth"
	"github.com/postern/postern/proxy"
)

// Record is one line. It has no place for a payload, secret, path or query.
//
// A collected line is rebuilt from these fields before it is hashed, so their
// order and spelling are part of the format. A new one must be left out when empty.
type Record struct {
	Time time.Time `json:"time"`
	// Instance is filled in by [Log.Write].
	Instance string `json:"instance,omitempty"`
	// Kind is one of the kinds below, or else an attempt's own.
	Kind string `json:"kind"`
	// AttemptID is the same on an attempt's start and on its outcome. Only the start has AttemptKind.
	AttemptID   string `json:"attempt_id,omitempty"`
	AttemptKind string `json:"attempt_kind,omitempty"`

	Org        string `json:"org,omitempty"`
	Account    string `json:"account,omitempty"`
	EventID    string `json:"event_id,omitempty"`
	EndpointID string `json:"endpoint_id,omitempty"`
	DeliveryID string `json:"delivery_id,omitempty"`

	// Route is a pattern, such as "POST /v1/endpoints/{id}/disable".
	Route string `json:"route,omitempty"`
	// Object is the id of what a call acted on.
	Object string `json:"object,omitempty"`
	// Changed names the fields that a call changed, without their values.
	Changed []string `json:"changed,omitempty"`
	// Caller is a remote address, and CallerName a caller of the policy.
	Caller     string `json:"caller,omitempty"`
	CallerName string `json:"caller_name,omitempty"`
	// Credential names the token, JWT or certificate that the caller showed.
	Credential string `json:"credential,omitempty"`
	// RevokedCaller is the subject of a revocation that is not a tenant's.
	RevokedCaller string `json:"revoked_caller,omitempty"`
	// Key is the name of the key file that signed, or that held a route's credential.
	Key        string `json:"key,omitempty"`
	BodySHA256 string `json:"body_sha256,omitempty"`

	// Method is that of a fetch.
	Method    string       `json:"method,omitempty"`
	Scheme    string       `json:"scheme,omitempty"`
	Host      string       `json:"host,omitempty"`
	Port      uint16       `json:"port,omitzero"`
	CNAMEs    []string     `json:"cnames,omitempty"`
	Addresses []netip.Addr `json:"addresses,omitempty"`
	Address   netip.Addr   `json:"address,omitzero"`

	Code proxy.Code `json:"code"`
	Rule string     `json:"rule,omitempty"`
	// PathsDigest names the paths that the host's routes allowed, and tells nothing of the one asked for.
	PathsDigest string `json:"paths_digest,omitempty"`
	// WouldRefuse is the refusal that a rule in report mode let through.
	WouldRefuse proxy.Code `json:"would_refuse,omitempty"`
	// Status is the receiver's for an attempt, and Postern's own for a call.
	Status       int    `json:"status,omitzero"`
	DurationMS   int64  `json:"duration_ms"`
	PolicyDigest string `json:"policy_digest,omitempty"`

	BytesSent     int64 `json:"bytes_sent,omitzero"`
	BytesReceived int64 `json:"bytes_received,omitzero"`
	// Count is of lines for [LinesLost], of bytes for [TornLine], of a database's starts
	// for [Started], and of the lines before it that a checkpoint vouches for.
	Count     int64  `json:"count,omitzero"`
	Signature string `json:"signature,omitempty"`
	// Release is Postern's version, on the first line of a process and of each of its files.
	Release string `json:"release,omitempty"`

	// Refusal is for the console, and is not written: why a call that was to send or change
	// something ended without an attempt.
	Refusal string `json:"-"`
}

// The kinds of line that are no attempt.
const (
	// KindAttemptStart is written before an attempt's first byte leaves.
	KindAttemptStart = "attempt_start"
	// KindDisabling tells of an endpoint that Postern disabled by itself. Its code is the reason.
	KindDisabling = "disabling"
	KindCall      = "call"
	KindPolicy    = "policy"
	KindTunnelEnd = "tunnel_end"
	// KindLog is a note of the log about itself.
	KindLog        = "log"
	KindCheckpoint = "checkpoint"
)

// The codes of lines that are no attempt and no call.
const (
	PolicyInvalid proxy.Code = "policy_invalid"

	// Rotated opens each file but a chain's first, so that a cut head shows.
	Rotated   proxy.Code = "rotated"
	Expired   proxy.Code = "expired"
	TornLine  proxy.Code = "torn_line"
	LinesLost proxy.Code = "lines_lost"
	// Started and Stopped frame the lines of a process. UncleanStop is the next start's
	// word that a file lacked its Stopped.
	Started     proxy.Code = "started"
	Stopped     proxy.Code = "stopped"
	UncleanStop proxy.Code = "unclean_stop"
)

// Interrupted is never written. A reader gives it to an attempt that has a start and no outcome.
const Interrupted proxy.Code = "interrupted"

// OK is the code of a call or a policy load that succeeded.
const OK proxy.Code = "ok"

// OfAttempt returns the line of an attempt or refusal.
func OfAttempt(a *proxy.Attempt) Record {
	record := Record{
		Time: a.StartedAt.UTC(), Kind: a.Kind, AttemptID: a.ID, Org: a.Org, Account: a.Account,
		EventID: a.EventID, EndpointID: a.EndpointID, DeliveryID: a.DeliveryID,
		Scheme: a.Scheme, Host: a.Host, Port: a.Port, CNAMEs: a.CNAMEs, Addresses: a.Addresses, Address: a.Address,
		Caller: a.Source, CallerName: a.Caller, Credential: a.Credential,
		WouldRefuse: a.WouldRefuse, Code: a.Code, Rule: a.Rule, Status: a.Response.Status,
		DurationMS: a.Duration.Milliseconds(), Key: a.KeyName, BodySHA256: a.BodySHA256, PolicyDigest: a.PolicyDigest,
		Method: a.Method, PathsDigest: a.PathsDigest, BytesSent: a.BytesSent, BytesReceived: a.BytesReceived,
	}
	if a.Kind == oauth.Kind {
		record.BodySHA256 = "" // Whoever reads the log could test guesses of the secret against it.
	}
	return record
}

// OfStart returns the line that goes ahead of an attempt.
func OfStart(a *proxy.Attempt) Record {
	record := OfAttempt(a)
	record.Kind, record.AttemptKind, record.Code = KindAttemptStart, a.Kind, Started
	record.DurationMS = time.Since(a.StartedAt).Milliseconds()
	return record
}

// IsAttempt reports whether the line is the outcome of an attempt, or its refusal.
func (r *Record) IsAttempt() bool {
	return !slices.Contains([]string{
		KindAttemptStart, KindDisabling, KindCall, KindPolicy, KindTunnelEnd, KindLog, KindCheckpoint,
	}, r.Kind)
}

// Ended is when the line was made, to within a millisecond.
func (r *Record) Ended() time.Time {
	if r.Kind == KindTunnelEnd { // Its time is already that of the end.
		return r.Time
	}
	return r.Time.Add(time.Duration(r.DurationMS) * time.Millisecond)
}

func (r *Record) isNote(code proxy.Code) bool { return r.Kind == KindLog && r.Code == code }

func note(code proxy.Code, object string, count int64) Record {
	return Record{Time: time.Now().UTC(), Kind: KindLog, Code: code, Object: object, Count: count}
}

// spelling is that of encoding/json, which wrote the first logs.
var spelling = json.JoinOptions(jsontext.EscapeForHTML(true), jsontext.AllowInvalidUTF8(true))

func (r *Record) encode() []byte { return r.encodeIn(new(bytes.Buffer)) }

// encodeIn returns bytes that last until the buffer is next used.
func (r *Record) encodeIn(buffer *bytes.Buffer) []byte {
	buffer.Reset()
	if json.MarshalWrite(buffer, r, spelling) != nil { // Only a year past 9999 fails.
		return nil
	}
	return printable(buffer.Bytes())
}

// printable escapes what JSON allows but a terminal would obey, such as a
// change of direction in a tenant's name.
func printable(object []byte) []byte {
	if !slices.ContainsFunc(object, func(b byte) bool { return b > '~' }) {
		return object
	}
	var escaped []byte
	for _, c := range string(object) {
		// U+FFFD is escaped where it stands for a bad byte, and must read back the same.
		if strconv.IsPrint(c) && c != utf8.RuneError {
			escaped = utf8.AppendRune(escaped, c)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, c) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	return escaped
}

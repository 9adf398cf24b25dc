package review

import (
	"net"
	"strconv"
	"time"

	"github.com/postern/postern/internal/audit"
	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/internal/egress"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
	"github.com/postern/postern/resolver"
)

// What a policy would do with a past attempt.
const (
	Allowed = "allowed"
	Refused = "refused"
	// Unknown is for a URL that would now pass, but whose name was never looked up, and for a fetch
	// whose route has other paths than it had. Only the latter has a rule.
	Unknown = "unknown"
)

// Change is a past attempt that a policy would treat differently.
type Change struct {
	audit.Place
	Time    time.Time `json:"time"`
	Org     string    `json:"org"`
	Account string    `json:"account,omitempty"`
	EventID string    `json:"event_id,omitempty"`
	Method  string    `json:"method,omitempty"`
	Host    string    `json:"host"`
	Port    uint16    `json:"port"`
	// Was is the attempt's own code.
	Was proxy.Code `json:"was"`
	Now string     `json:"now"`
	// Code and Rule are the new policy's.
	Code proxy.Code `json:"code,omitempty"`
	Rule string     `json:"rule,omitempty"`
}

// Totals count the attempts that were replayed, and the changes of each kind.
type Totals struct {
	Attempts, Allowed, Refused, Unknown int64
	// RefusedBefore are those of Refused that another rule refused at the time.
	RefusedBefore int64
}

// Rules judges an attempt, whose DNS answer may be empty.
type Rules func(egress.Past) proxy.Attempt

// Replay judges each past attempt again, with the DNS answer that it had, and
// tells of those that come out differently. It does not replay the buckets.
func Replay(in audit.Input, rules Rules, tell func(*Change) error) (Totals, error) {
	var totals Totals
	counts := map[string]*int64{Allowed: &totals.Allowed, Refused: &totals.Refused, Unknown: &totals.Unknown}
	judge := &judge{rules: rules, verdicts: map[string]ruling{}}
	err := in.Records(func(at audit.Place, line *audit.Record) error {
		if !line.IsAttempt() {
			return nil
		}
		totals.Attempts++
		now, verdict := judge.again(line)
		if now == "" {
			return nil
		}
		*counts[now]++
		if now == Refused && deniedByPolicy(line.Code) {
			totals.RefusedBefore++
		}
		return tell(&Change{
			Place: at, Time: line.Time, Org: line.Org, Account: line.Account, EventID: line.EventID,
			Method: line.Method, Host: line.Host, Port: line.Port, Was: line.Code, Now: now, Code: verdict.Code, Rule: verdict.Rule,
		})
	})
	return totals, err
}

// maxVerdicts bounds what a judge remembers. Where there are more, replacing them
// would cost more than it saves.
const maxVerdicts = 1 << 14

// ruling is what a replay needs of a verdict.
type ruling struct {
	Code              proxy.Code
	Rule, PathsDigest string
}

// judge remembers its verdicts, since most traffic repeats a few destinations.
type judge struct {
	rules    Rules
	verdicts map[string]ruling
	// key is used again for each line, so that a known verdict allocates nothing.
	key []byte
}

func (j *judge) verdict(line *audit.Record) ruling {
	j.key = strconv.AppendUint(j.key[:0], uint64(line.Port), 10)
	j.key = strconv.AppendBool(j.key, line.Credential == auth.LocalCredential)
	for _, texts := range [...][]string{{
		line.Kind, line.Method, line.Key, line.CallerName, line.Org, line.Account, line.Scheme, line.Host,
	}, line.CNAMEs} {
		for _, text := range texts {
			j.key = append(append(j.key, 0), text...)
		}
	}
	for _, addr := range line.Addresses {
		j.key = addr.AppendTo(append(j.key, 1))
	}
	verdict, known := j.verdicts[string(j.key)]
	if known {
		return verdict
	}
	judged := j.rules(egress.Past{
		Kind: line.Kind, Method: line.Method, Key: line.Key, Local: line.Credential == auth.LocalCredential,
		URL:    line.Scheme + "://" + net.JoinHostPort(line.Host, strconv.Itoa(int(line.Port))),
		Sender: proxy.Sender{Org: line.Org, Account: line.Account, Caller: line.CallerName},
		Answer: resolver.Answer{CNAMEs: line.CNAMEs, Addrs: line.Addresses},
	})
	verdict = ruling{judged.Code, judged.Rule, judged.PathsDigest}
	if len(j.verdicts) < maxVerdicts {
		j.verdicts[string(j.key)] = verdict
	}
	return verdict
}

// again returns no outcome for an attempt that would fare as it did.
func (j *judge) again(line *audit.Record) (now string, verdict ruling) {
	// No rule lifts these refusals, and the line lacks what they were about.
	if line.Host == "" || line.Code == policy.CredentialsInURL || line.Code == policy.FragmentInURL ||
		line.Rule == egress.DirectRule || line.Rule == "own_listener" || line.Code == policy.Forbidden && line.Rule != "callers" {
		return "", verdict
	}
	verdict = j.verdict(line)
	dependsOnPath := verdict.Code == "" && verdict.PathsDigest != ""
	switch {
	case dependsOnPath && verdict.PathsDigest != line.PathsDigest:
		return Unknown, verdict
	case dependsOnPath && line.Code == policy.RequestNotAllowed,
		verdict.Code == line.Code, verdict.Code == "" && !deniedByPolicy(line.Code):
		return "", verdict
	case verdict.Code != "":
		return Refused, verdict
	case len(line.Addresses) == 0:
		return Unknown, ruling{}
	}
	return Allowed, verdict
}

func deniedByPolicy(code proxy.Code) bool {
	return wire.IsRefusal(code) && code != proxy.Revoked && code != wire.CallerRefused
}

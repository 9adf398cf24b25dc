package capture

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/miekg/dns"

	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/internal/egress"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
)

// answerTTL is in seconds. No check depends on it, since the name of a captured connection is resolved afresh.
const answerTTL = 10

// lookup is one query under way. Its attempt gets a code unless the query is answered.
type lookup struct {
	*Server
	caller *auth.Caller
	// callerErr says why there is no caller, or why it may do nothing.
	callerErr error
	attempt   proxy.Attempt
}

func (s *Server) newLookup(ctx context.Context, from net.Addr) *lookup {
	l := &lookup{Server: s}
	l.caller, l.callerErr = s.Guard.Caller(ctx, auth.LocalIdentity(from.String()))
	l.attempt = proxy.Attempt{
		Sender: proxy.Sender{Org: l.caller.DefaultOrg(auth.Captured(ctx)), Caller: l.caller.Name()},
		Labels: l.caller.Labels(egress.KindDNS, ""), StartedAt: time.Now(), PolicyDigest: s.Pipeline.Policy().Digest(),
	}
	l.attempt.Source = from.String()
	return l
}

func (l *lookup) fail(code proxy.Code, detail string) {
	l.attempt.Code, l.attempt.Detail = code, detail
}

// answer fills in the reply. It says of a refused name that it does not exist, since at any other answer some
// clients stop trying their search domains.
func (l *lookup) answer(ctx context.Context, question dns.Question, reply *dns.Msg) {
	name, ok := readName(question.Name)
	_, inCluster := l.SearchDomains.inCluster(name)
	stem := l.SearchDomains.stem(name)
	switch {
	case !ok:
		l.fail(policy.URLInvalid, "the name has a character that no host name may have")
	case l.isDirect(name):
		l.relay(ctx, name, question.Qtype, reply)
	case inCluster:
		// A pod tries nearly every name here first, so a line would say nothing. The bare name follows, and is judged.
		reply.Rcode = dns.RcodeNameError
	case l.isDirect(stem):
		l.relay(ctx, name, question.Qtype, reply)
	default:
		l.answerByPolicy(ctx, name, stem, question, reply)
	}
	switch {
	case l.attempt.Code == "":
	case l.attempt.Deferred(), l.attempt.Code == proxy.DNSFailed:
		reply.Rcode = dns.RcodeServerFailure
	default:
		reply.Rcode = dns.RcodeNameError
	}
}

// answerByPolicy is for a name that is not reached directly. If it is an allowed name with a search domain after it,
// the usual name servers are asked, as the client would have done.
func (l *lookup) answerByPolicy(ctx context.Context, name, stem string, question dns.Question, reply *dns.Msg) {
	l.admit(ctx, name)
	switch {
	case l.attempt.Code != "":
	case stem != "" && l.Pipeline.AllowsName(stem, l.attempt.Sender):
		l.relay(ctx, name, question.Qtype, reply)
	default:
		l.resolve(ctx, name, question, reply)
	}
}

func (l *lookup) isDirect(name string) bool {
	return name != "" && (l.Pipeline.Policy().For(l.caller.Name()).IsDirect(name) || l.SearchDomains.isLocal(name))
}

// relay passes on only the question, so nothing else that the query holds can leave.
func (l *lookup) relay(ctx context.Context, name string, recordType uint16, reply *dns.Msg) {
	var got dns.Msg
	packet, err := l.Pipeline.Relay(ctx, name, recordType)
	if err == nil {
		err = got.Unpack(packet)
	}
	if err != nil {
		l.attempt.Host, l.attempt.Rule = name, egress.DirectRule
		l.fail(proxy.DNSFailed, name+": "+err.Error())
		return
	}
	reply.Rcode, reply.Answer, reply.Ns = got.Rcode, got.Answer, got.Ns
	reply.Extra = slices.DeleteFunc(got.Extra, func(record dns.RR) bool { return record.Header().Rrtype == dns.TypeOPT })
}

// admit fails the lookup if the caller lacks the right, is revoked, or could open no tunnel at the moment.
func (l *lookup) admit(ctx context.Context, name string) {
	l.attempt.Scheme, l.attempt.Host, l.attempt.Port = "https", name, 443
	err := cmp.Or(l.callerErr, l.caller.MayLookUp(), l.caller.MayActFor(policy.Tenant{Org: l.attempt.Org}))
	if err != nil {
		l.fail(wire.AsProblem(err).Code, err.Error())
		return
	}
	err = l.Ready()
	if err == nil && l.Revocations != nil {
		_, err = l.Revocations(ctx, l.attempt.Sender)
	}
	switch {
	case errors.Is(err, proxy.ErrRevoked):
		l.fail(proxy.Revoked, err.Error())
	case err != nil:
		l.fail(proxy.Unavailable, err.Error())
	}
}

// resolve answers with addresses alone. A record of any other type would need a lookup of its own, and one of type
// HTTPS could have the client hide the name in its hello.
func (l *lookup) resolve(ctx context.Context, name string, question dns.Question, reply *dns.Msg) {
	labels := l.attempt.Labels
	l.attempt = l.Pipeline.LookUpName(ctx, name, l.attempt.Sender)
	l.attempt.Labels = labels
	if l.attempt.Code != "" {
		return
	}
	header := dns.RR_Header{Name: question.Name, Rrtype: question.Qtype, Class: dns.ClassINET, Ttl: answerTTL}
	for _, addr := range l.attempt.Addresses {
		switch {
		case addr.Is4() && question.Qtype == dns.TypeA:
			reply.Answer = append(reply.Answer, &dns.A{Hdr: header, A: addr.AsSlice()})
		case addr.Is6() && question.Qtype == dns.TypeAAAA:
			reply.Answer = append(reply.Answer, &dns.AAAA{Hdr: header, AAAA: addr.AsSlice()})
		}
	}
}

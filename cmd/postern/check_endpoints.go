package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/postern/postern/internal/config"
	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/internal/server/storage"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/proxy"
	"github.com/postern/postern/resolver"
)

// lookupsAtOnce bounds what a check of all endpoints asks of the name servers.
const lookupsAtOnce = 16

// endpoints judges the stored endpoints that belong to of, whose empty fields match all.
func (j judge) endpoints(
	ctx context.Context, settings *config.Settings, of proxy.Sender, report func(checkedURL) error,
) error {
	survey, err := storage.Survey(ctx, &settings.Outbox)
	if err != nil {
		return err
	}
	defer survey.Close()
	caller := j.rulebook.Callers.Named(of.Caller)
	err = survey.Endpoints(ctx, func(page []*store.Endpoint) error {
		page = slices.DeleteFunc(slices.Clone(page), func(e *store.Endpoint) bool {
			return !caller.Sees(e.Org) || of.Org != "" && e.Org != of.Org || of.Account != "" && e.Account != of.Account
		})
		verdicts := make([]checkedURL, len(page))
		var lookups errgroup.Group
		lookups.SetLimit(lookupsAtOnce)
		for i, e := range page {
			lookups.Go(func() error {
				attempt := j.endpoint(ctx, e, of.Caller)
				// The path and the query may be secrets.
				verdicts[i] = checkedURL{wire.NewVerdict(cmp.Or(attempt.Host, e.Host), &attempt), e.ID, e.Org}
				return nil
			})
		}
		_ = lookups.Wait() // None fails.
		for _, verdict := range verdicts {
			if err := report(verdict); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("--endpoints: %w", err)
	}
	return nil
}

// endpoint returns the worse of the verdicts on an endpoint's URL and on its token server.
func (j judge) endpoint(ctx context.Context, e *store.Endpoint, caller string) proxy.Attempt {
	if e.Unreadable {
		return proxy.Attempt{Code: proxy.Unavailable, Detail: "the stored endpoint is damaged, and does not open"}
	}
	sender := e.Sender()
	sender.Caller = caller
	attempt := j.forPublishers(ctx, e.URL, sender)
	if attempt.Code == "" && e.OAuth2 != nil {
		if token := j.forPublishers(ctx, e.OAuth2.TokenURL, sender); token.Code+token.WouldRefuse != "" {
			return token
		}
	}
	return attempt
}

// forPublishers returns the worst verdict among the callers who can publish for the sender, unless that names one.
func (j judge) forPublishers(ctx context.Context, url string, sender proxy.Sender) proxy.Attempt {
	worst := j.url(ctx, url, sender)
	if sender.Caller != "" || worst.Code != "" {
		return worst
	}
	answer := resolver.Answer{CNAMEs: worst.CNAMEs, Addrs: worst.Addresses}
	for _, sender.Caller = range j.rulebook.Publishers(sender.Org) {
		switch attempt := j.rulebook.Judge(url, sender, answer); {
		case attempt.Code != "":
			return attempt
		case attempt.WouldRefuse != "":
			worst = attempt
		}
	}
	return worst
}

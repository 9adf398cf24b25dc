package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/postern/postern/internal/ingress/svix"
	"github.com/postern/postern/internal/outbox"
	"github.com/postern/postern/internal/wire"
)

// importWorkers is how many applications are copied at once.
const importWorkers = 8

// migration copies from a Svix server to a running Postern. It keeps no state of its own: what is there already
// is compared, and changed only where it differs.
type migration struct {
	source, target *client
	// orgs are those of the target, by alias, and taken has the names of those that have one.
	orgs  map[string]wire.Organization
	taken map[string]bool

	mu     sync.Mutex
	report importReport
	// unseen has the organization of each endpoint that an earlier import brought, by alias, until the source lists it.
	unseen map[string]string
}

// The source's things have fields that Postern lacks.
type (
	sourceType struct {
		svix.EventType
		FeatureFlag  string   `json:"featureFlag"`
		FeatureFlags []string `json:"featureFlags"`
	}
	sourceApp struct {
		svix.Application
		ThrottleRate *int `json:"throttleRate"`
		RateLimit    *int `json:"rateLimit"`
	}
)

// name is what the report calls an application.
func (a sourceApp) name() string { return *cmp.Or(a.UID, &a.ID) }

func (m *migration) run(ctx context.Context) error {
	err := m.readTarget(ctx)
	if err == nil {
		err = eachOfSvix(ctx, m.source, func(t sourceType) error {
			result, err := m.copyType(ctx, t)
			return m.count(&m.report.EventTypes, importRemark{ID: t.Name}, result, err)
		}, "/api/v1/event-type", "include_archived", "true", "with_content", "true")
	}
	if err != nil {
		return err
	}
	workers, working := errgroup.WithContext(ctx)
	workers.SetLimit(importWorkers)
	err = eachOfSvix(working, m.source, func(app sourceApp) error {
		workers.Go(func() error { return m.copyApp(working, app) })
		return working.Err()
	}, "/api/v1/app")
	if err := cmp.Or(workers.Wait(), err); err != nil {
		return err
	}
	for _, id := range slices.Sorted(maps.Keys(m.unseen)) {
		m.note(m.unseen[id], id, "an earlier import brought it, and Svix no longer has it; delete it, or it gets messages again")
	}
	return nil
}

func (m *migration) readTarget(ctx context.Context) error {
	m.orgs, m.taken, m.unseen = map[string]wire.Organization{}, map[string]bool{}, map[string]string{}
	err := eachItem(ctx, m.target, func(o wire.Organization) error {
		m.orgs[o.Alias], m.taken[o.Org] = o, o.Alias != ""
		return nil
	}, "/v1/orgs")
	if err != nil {
		return err
	}
	return eachItem(ctx, m.target, func(e wire.Endpoint) error {
		if e.Alias != "" {
			m.unseen[e.Alias] = e.Org
		}
		return nil
	}, "/v1/endpoints")
}

// markSeen notes that the source has listed an endpoint, and reports whether an earlier import brought it.
func (m *migration) markSeen(id string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	_, brought := m.unseen[id]
	delete(m.unseen, id)
	return brought
}

// count adds what became of one thing to the report. It returns only an error that must stop the import.
func (m *migration) count(counts *importCounts, about importRemark, result outcome, err error) error {
	_, isProblem := errors.AsType[*wire.Problem](err)
	if _, rejected := errors.AsType[rejection](err); err != nil && !rejected && !isProblem {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if err != nil {
		about.Refused, about.Detail = true, err.Error()
		counts.Refused++
		m.report.Remarks = append(m.report.Remarks, about)
		return nil
	}
	counts.add(result)
	return nil
}

func (m *migration) note(app, id, format string, args ...any) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.report.Remarks = append(m.report.Remarks, importRemark{Application: app, ID: id, Detail: fmt.Sprintf(format, args...)})
}

// write does nothing in a dry run.
func (m *migration) write(ctx context.Context, method, path string, in any) error {
	if m.report.DryRun {
		return nil
	}
	_, err := ask[struct{}](ctx, m.target, method, path, in)
	return err
}

func sameJSON[T any](a, b T) bool {
	aText, aErr := json.Marshal(a)
	bText, bErr := json.Marshal(b)
	return aErr == nil && bErr == nil && bytes.Equal(aText, bText)
}

func (m *migration) copyType(ctx context.Context, t sourceType) (outcome, error) {
	if t.FeatureFlag != "" || len(t.FeatureFlags) > 0 {
		m.note("", t.Name, "it has a feature flag, which Postern lacks, so it comes archived and no customer is offered it")
		t.Archived = true
	}
	if versions := slices.Collect(maps.Keys(t.Schemas)); len(versions) > 0 {
		latest := slices.MaxFunc(versions, func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) })
		if len(versions) > 1 {
			m.note("", t.Name, "only version %s of its schemas comes over", latest)
		}
		t.Schemas = svix.Schemas{"1": t.Schemas[latest]}
	} else {
		t.Schemas = nil
	}
	in := svix.EventTypeIn{Description: &t.Description, Archived: &t.Archived, Deprecated: &t.Deprecated, Schemas: wire.Some(t.Schemas)}
	native, err := in.Native(wire.CatalogueEntry{})
	if err := cmp.Or(err, outbox.CheckType(t.Name, native)); err != nil {
		return unchanged, err
	}
	path := "/api/v1/event-type/" + escaped(t.Name)
	there, err := ask[svix.EventType](ctx, m.target, http.MethodGet, path, nil)
	there.CreatedAt, there.UpdatedAt = t.CreatedAt, t.UpdatedAt
	switch {
	case isMissing(err):
		return created, m.write(ctx, http.MethodPut, path, in)
	case err != nil || sameJSON(there, t.EventType):
		return unchanged, err
	}
	return updated, m.write(ctx, http.MethodPut, path, in)
}

func (m *migration) copyApp(ctx context.Context, app sourceApp) error {
	org, result, appErr := m.copyOrg(ctx, app)
	name := app.name()
	if err := m.count(&m.report.Applications, importRemark{Application: name}, result, appErr); err != nil {
		return err
	}
	_, known := m.orgs[app.ID]
	if appErr != nil && !known { // Its endpoints have nowhere to go.
		return nil
	}
	err := eachOfSvix(ctx, m.source, func(e svix.Endpoint) error {
		result, err := m.copyEndpoint(ctx, app, org, e)
		wasImported := m.markSeen(e.ID)
		if wasImported && err != nil {
			err = fmt.Errorf("%w; what an earlier import brought of it is still in use", err)
		}
		return m.count(&m.report.Endpoints, importRemark{Application: name, ID: e.ID}, result, err)
	}, "/api/v1/app/"+escaped(app.ID)+"/endpoint")
	if isMissing(err) { // It has been deleted since it was listed.
		return nil
	}
	return err
}

func (m *migration) copyOrg(ctx context.Context, app sourceApp) (org string, _ outcome, _ error) {
	uid := optional(app.UID)
	there, known := m.orgs[app.ID]
	org = cmp.Or(there.Org, app.name())
	if !known && m.taken[org] { // Another application had this uid first.
		org = app.ID
	}
	if known && there.Name == strings.TrimSpace(app.Name) && there.UID == *cmp.Or(app.UID, new("")) &&
		maps.Equal(there.Metadata, app.Metadata) {
		return org, unchanged, nil
	}
	err := outbox.OrgChange{Name: wire.Some(app.Name), UID: uid, Metadata: wire.Some(app.Metadata)}.Check()
	if err == nil {
		err = m.write(ctx, http.MethodPut, "/v1/orgs/"+escaped(org),
			wire.OrgDescription{Name: app.Name, Metadata: app.Metadata, UID: uid, Alias: app.ID})
	}
	if known {
		return org, updated, err
	}
	return org, created, err
}

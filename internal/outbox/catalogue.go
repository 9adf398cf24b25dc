package outbox

import (
	"cmp"
	"context"
	"strings"

	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/internal/outbox/profile"
	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/internal/wire"
)

const (
	maxCatalogue        = 1000
	maxDescriptionBytes = 4 << 10
	maxExampleBytes     = 16 << 10
	maxSchemaBytes      = 64 << 10
)

var (
	catalogueLock     = store.Locks{Other: "catalogue"}
	errNotInCatalogue = wire.Problemf(wire.NotFound, "type: is not in the catalogue")
)

func viewEntry(e *store.CatalogueEntry) wire.CatalogueEntry {
	return wire.CatalogueEntry{
		Type: e.Type, Description: e.Description, Example: []byte(e.Example), Schema: []byte(e.Schema),
		Deprecated: e.Deprecated, Archived: e.Archived, CreatedAt: e.CreatedAt, UpdatedAt: e.UpdatedAt,
	}
}

// CheckType finds what is wrong with an entry of the catalogue. It needs no Outbox.
func CheckType(name string, in wire.TypeDescription) error {
	_, err := parseEntry(name, in)
	return err
}

func parseEntry(name string, in wire.TypeDescription) (*store.CatalogueEntry, error) {
	name, err := profile.ParseType("type", name)
	wire.Trim(&in.Type, &in.Description)
	if string(in.Schema) == "null" {
		in.Schema = nil
	}
	switch {
	case err != nil:
	case in.Type != "" && !strings.EqualFold(in.Type, name):
		err = wire.BadField("type", "is not the one in the path")
	case in.Description == "" && !in.MayBeBlank || len(in.Description) > maxDescriptionBytes || strings.ContainsRune(in.Description, 0):
		err = wire.BadField("description", "must be 1 to %d bytes of text", maxDescriptionBytes)
	case len(in.Example) > maxExampleBytes:
		err = wire.BadField("example", "is larger than %d bytes", maxExampleBytes)
	case len(in.Schema) > maxSchemaBytes || len(in.Schema) > 0 && in.Schema[0] != '{':
		err = wire.BadField("schema", "must be a JSON object of at most %d bytes", maxSchemaBytes)
	}
	return &store.CatalogueEntry{
		Type: name, Description: in.Description, Example: string(in.Example), Schema: string(in.Schema),
		Deprecated: in.Deprecated, Archived: in.Archived,
	}, err
}

// DescribeType puts a type into the catalogue, which all organizations share.
func (o *Outbox) DescribeType(ctx context.Context, name string, in wire.TypeDescription) (wire.CatalogueEntry, error) {
	entry, err := parseEntry(name, in)
	if err := cmp.Or(may(ctx, auth.Admin), err); err != nil {
		return wire.CatalogueEntry{}, err
	}
	err = o.store.Write(ctx, catalogueLock, func(tx *store.Tx) error {
		if earlier := tx.CatalogueEntry(entry.Type); earlier != nil {
			entry.CreatedAt = earlier.CreatedAt
		} else if tx.CatalogueSize() >= maxCatalogue {
			return wire.Problemf(wire.QuotaExceeded, "the catalogue is full, with %d types; delete one", maxCatalogue)
		}
		tx.SaveCatalogueEntry(entry)
		return nil
	})
	return viewEntry(entry), err
}

// Catalogue lists all of it by type, without the examples and schemas.
func (o *Outbox) Catalogue(ctx context.Context) (list wire.List[wire.CatalogueEntry], err error) {
	list.Items = []wire.CatalogueEntry{}
	err = o.read(ctx, func(r *store.Reader) error {
		for _, e := range r.Catalogue() {
			list.Items = append(list.Items, viewEntry(e))
		}
		return nil
	})
	return list, err
}

func findEntry(r *store.Reader, name string) (*store.CatalogueEntry, error) {
	name, err := profile.ParseType("type", name)
	if err != nil {
		return nil, err
	}
	if e := r.CatalogueEntry(name); e != nil {
		return e, nil
	}
	return nil, errNotInCatalogue
}

// CatalogueEntry returns one type, with its example.
func (o *Outbox) CatalogueEntry(ctx context.Context, name string) (entry wire.CatalogueEntry, err error) {
	err = o.read(ctx, func(r *store.Reader) error {
		e, err := findEntry(r, name)
		if err == nil {
			entry = viewEntry(e)
		}
		return err
	})
	return entry, err
}

// ForgetType takes a type out of the catalogue, and returns its stored name. Endpoints that chose it still get it.
func (o *Outbox) ForgetType(ctx context.Context, name string) (forgotten string, err error) {
	if err := may(ctx, auth.Admin); err != nil {
		return "", err
	}
	err = o.store.Write(ctx, catalogueLock, func(tx *store.Tx) error {
		e, err := findEntry(&tx.Reader, name)
		if err == nil {
			forgotten = e.Type
			tx.DeleteCatalogueEntry(e.Type)
		}
		return err
	})
	return forgotten, err
}

package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/postern/postern/internal/outbox/pgpool"
)

const (
	// VersionTable records the migrations.
	VersionTable = "postern_migrations"
	// ownSchema is no likely name for a role, whose search_path would begin with it.
	ownSchema    = "postern_outbox"
	chooseSchema = "add outbox_schema=NAME to the URL"
)

// schema is one of the database's, as the role sees it.
type schema struct {
	Name string
	// Place counts from 1 along the search_path, and is 0 off it.
	Place                         int
	HasOutbox, IsEmpty, MayCreate bool
}

// schemas are in the order of the search_path, and then by name.
type schemas []schema

// readSchemas goes by the catalog, which shows what the role may not open as well. A VersionTable
// alone is no outbox: a first start that failed leaves one, and so does moveOut.
func readSchemas(ctx context.Context, tx pgx.Tx) (schemas, error) {
	found, _ := tx.Query(ctx, `
		SELECT nspname::text, coalesce(array_position(current_schemas(false), nspname), 0),
			(SELECT count(*) = 2 FROM pg_class WHERE relnamespace = n.oid
				AND (relname = $1 OR relname = 'replicas' AND relkind = 'S')),
			n.oid NOT IN (SELECT relnamespace FROM pg_class WHERE NOT starts_with(relname, 'postern_')),
			has_schema_privilege(n.oid, 'CREATE') AND has_schema_privilege(n.oid, 'USAGE')
		FROM pg_namespace n ORDER BY array_position(current_schemas(false), nspname), nspname`, VersionTable)
	return pgx.CollectRows(found, pgx.RowToStructByPos[schema])
}

func (all schemas) named(name string) (_ schema, exists bool) {
	if i := slices.IndexFunc(all, func(s schema) bool { return s.Name == name }); i >= 0 {
		return all[i], true
	}
	return schema{Name: name}, false
}

// choose returns the schema that has the outbox or, if there is none, the one that should.
func (all schemas) choose(target pgpool.Target) (schema, error) {
	if target.OutboxSchema != "" {
		chosen, _ := all.named(target.OutboxSchema)
		return chosen, nil
	}
	first := all[0]
	// An empty schema at the head of the search_path was made for Postern. Public is everybody's.
	setAside := first.Place == 1 && first.Name != "public" && first.IsEmpty && first.MayCreate
	urlHasPath := target.SearchPath != "" || strings.Contains(target.ConnConfig.RuntimeParams["options"], "search_path")

	outboxes := slices.DeleteFunc(slices.Clone(all), func(s schema) bool { return !s.HasOutbox })
	own, _ := all.named(ownSchema)
	switch {
	case len(outboxes) == 0 && setAside:
		return first, nil
	case len(outboxes) == 0:
		return own, nil
	case outboxes[0].Place > 0 && (!own.HasOutbox || own.Place > 0 || outboxes[0].Name != "public"):
		return outboxes[0], nil
	case len(outboxes) == 1 && (!urlHasPath || !setAside && own.HasOutbox):
		return outboxes[0], nil
	}
	var names []string
	for _, s := range outboxes {
		names = append(names, s.Name)
	}
	return schema{}, fmt.Errorf("it is not clear which outbox is meant: there is one in %s, and the search_path "+
		"does not settle it; %s, with one of those or a new name", strings.Join(names, ", "), chooseSchema)
}

// Find connects, and makes the pool use the schema of an outbox that exists.
func Find(ctx context.Context, url string) (*pgpool.Pool, error) {
	pool, target, err := connect(ctx, url)
	if err != nil {
		return nil, err
	}
	err = pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		all, err := readSchemas(ctx, tx)
		if err != nil {
			return err
		}
		chosen, err := all.choose(target)
		if err == nil && !chosen.HasOutbox {
			return errNoOutbox
		}
		pool.Use(chosen.Name)
		return err
	})
	if err != nil {
		pool.Close()
		return nil, err
	}
	return pool, nil
}

var errNoOutbox = errors.New("no server of this version has started on it, and it has no outbox; " +
	"check that it is the right database")

// settle returns a schema in which the migrations can run, and makes one if it must and may.
func settle(ctx context.Context, tx pgx.Tx, target pgpool.Target, needs layout, mayChange bool) (string, error) {
	all, err := readSchemas(ctx, tx)
	if err != nil {
		return "", err
	}
	chosen, err := all.choose(target)
	switch {
	case err != nil:
		return "", err
	case !chosen.HasOutbox && !mayChange:
		return "", errNoOutbox
	case !chosen.HasOutbox:
		return all.prepare(ctx, tx, chosen.Name, target.OutboxSchema == "", needs)
	}

	var version int64
	err = pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error {
		return tx.QueryRow(ctx, `SELECT coalesce(max(version_id), 0) FROM `+
			pgx.Identifier{chosen.Name, VersionTable}.Sanitize()).Scan(&version)
	})
	// With a version that cannot be read, the rights on its table are all there is to check.
	if err := cmp.Or(needs.checkRights(ctx, tx, chosen.Name, version), err); err != nil {
		return "", err
	}
	clashes, err := needs.clashes(ctx, tx, chosen.Name, version)
	if err != nil || len(clashes) == 0 || !mayChange {
		return chosen.Name, err
	}
	err = errors.New("move it to another schema, or rename what is in the way")
	if target.OutboxSchema == "" && chosen.Name != ownSchema {
		_, err = all.prepare(ctx, tx, ownSchema, false, needs)
	}
	if err == nil {
		err = needs.moveOut(ctx, tx, chosen.Name, version)
	}
	if err != nil {
		return "", fmt.Errorf("the outbox must leave the schema %s, as this version needs the names %s there: %w",
			chosen.Name, strings.Join(clashes, ", "), err)
	}
	return ownSchema, nil
}

// prepare readies the schema with a name. A role that may create none can do with the head of its search_path.
func (all schemas) prepare(ctx context.Context, tx pgx.Tx, name string, orFirst bool, needs layout) (string, error) {
	var role string
	var mayCreateSchemas bool
	err := tx.QueryRow(ctx, `SELECT quote_ident(current_user), has_database_privilege(current_database(), 'CREATE')`).
		Scan(&role, &mayCreateSchemas)
	if err != nil {
		return "", err
	}
	chosen, exists := all.named(name)
	cure := fmt.Sprintf("have the database's owner run CREATE SCHEMA %s AUTHORIZATION %s", name, role)
	switch {
	case !exists && mayCreateSchemas:
		_, err := tx.Exec(ctx, `CREATE SCHEMA `+pgx.Identifier{name}.Sanitize())
		return name, err
	case !exists && orFirst && all[0].Place == 1 && all[0].MayCreate:
		chosen = all[0]
	case !exists:
		return "", fmt.Errorf("the role may not create a schema; %s", cure)
	case !chosen.MayCreate:
		return "", fmt.Errorf("the role lacks rights; run GRANT USAGE, CREATE ON SCHEMA %s TO %s", name, role)
	default:
		cure = "name another: " + chooseSchema
	}
	clashes, err := needs.clashes(ctx, tx, chosen.Name, 0)
	if err == nil && len(clashes) > 0 {
		err = fmt.Errorf("the schema %s already has %s, which Postern needs as names; %s",
			chosen.Name, strings.Join(clashes, ", "), cure)
	}
	return chosen.Name, err
}

// shutOutVisitors takes back what default privileges gave to the roles as which Supabase, Neon and
// PostgREST serve the public.
func shutOutVisitors(ctx context.Context, tx pgx.Tx, schema string, needs layout) error {
	found, _ := tx.Query(ctx, `
		SELECT DISTINCT format('REVOKE ALL ON %I.%I FROM %I', nspname, relname, rolname)
		FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace, aclexplode(relacl) JOIN pg_roles r ON r.oid = grantee
		WHERE nspname = $1 AND relname::text = ANY($2) AND pg_has_role(relowner, 'USAGE')
			AND rolname IN ('anon', 'anonymous', 'authenticated', 'web_anon')`, schema, needs.tablesUpTo(math.MaxInt64))
	statements, err := pgx.CollectRows(found, pgx.RowTo[string])
	if err == nil && len(statements) > 0 {
		_, err = tx.Exec(ctx, strings.Join(statements, "; "))
	}
	return err
}

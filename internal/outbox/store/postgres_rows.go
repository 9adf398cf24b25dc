package store

import (
	"fmt"
	"slices"
	"strings"

	"github.com/postern/postern/internal/outbox/pgpool"
)

// maxGatheredBytes bounds the arrays of one statement, give or take a row.
const maxGatheredBytes = 1 << 20

// gathering turns statements for one row each into one for them all. Most of what such a statement
// costs PostgreSQL is to open the table's indexes. The rows all differ, so their order is free.
type gathering struct {
	statements []*gathered
	seqs       map[int64]bool
	bytes      int
}

// gathered is a statement with an array in place of each argument.
type gathered struct {
	forOne string
	arrays []any
	types  []string
}

// admits reports whether a row may join the others, or must come after them.
func (g *gathering) admits(seq int64) bool { return !g.seqs[seq] && g.bytes < maxGatheredBytes }

func (g *gathering) add(seq int64, statement string, args []any) error {
	if g.seqs == nil {
		g.seqs = map[int64]bool{}
	}
	g.seqs[seq] = true
	at := slices.IndexFunc(g.statements, func(s *gathered) bool { return s.forOne == statement })
	if at < 0 {
		at = len(g.statements)
		g.statements = append(g.statements, &gathered{statement, make([]any, len(args)), make([]string, len(args))})
	}
	s := g.statements[at]
	for i, arg := range args {
		switch value := arg.(type) {
		case int64:
			extend(s, i, "bigint", value)
		case int:
			extend(s, i, "bigint", int64(value))
		case *int64:
			extend(s, i, "bigint", value)
		case string:
			extend(s, i, "text", value)
			g.bytes += len(value)
		case []byte:
			extend(s, i, "bytea", value)
			g.bytes += len(value)
		default:
			return fmt.Errorf("no array holds a %T", arg)
		}
	}
	return nil
}

func extend[T any](s *gathered, i int, sqlType string, value T) {
	array, _ := s.arrays[i].([]T)
	s.arrays[i], s.types[i] = append(array, value), sqlType
}

// queue spells the statement for the arrays. What follows its last argument, an INSERT's ")", is dropped.
func (s *gathered) queue(tx *pgpool.Tx) {
	var arrays, columns []string
	var statement strings.Builder
	parts := strings.Split(s.forOne, "?")
	for i, sqlType := range s.types {
		arrays = append(arrays, fmt.Sprintf("$%d::%s[]", i+1, sqlType))
		columns = append(columns, fmt.Sprintf("column%d", i+1))
		statement.WriteString(parts[i] + columns[i])
	}
	from := " FROM unnest(" + strings.Join(arrays, ", ") + ") AS given (" + strings.Join(columns, ", ") + ")"
	if insert, values, isInsert := strings.Cut(statement.String(), "VALUES ("); isInsert {
		tx.Queue(insert+"SELECT "+values+from, s.arrays...)
		return
	}
	// A plan may date from when the table was empty. Without the ANY it could walk the whole table, and
	// with a nested loop it would walk the arrays once for each row.
	update, where, _ := strings.Cut(statement.String(), " WHERE ")
	tx.Queue(`SET LOCAL enable_nestloop TO off`)
	tx.Queue(update+from+" WHERE "+where+" AND seq = ANY("+arrays[len(arrays)-1]+")", s.arrays...)
	tx.Queue(`SET LOCAL enable_nestloop TO DEFAULT`)
}

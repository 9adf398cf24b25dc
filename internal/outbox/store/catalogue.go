package store

import "strings"

// CatalogueEntry describes a type of event to customers.
type CatalogueEntry struct {
	Type, Description string
	// Example is JSON, or empty.
	Example string
}

func scanCatalogueEntry(scan scanner) (*CatalogueEntry, error) {
	var e CatalogueEntry
	return &e, scan(&e.Type, &e.Description, &e.Example)
}

// Catalogue lists all entries by type, without their examples.
func (r *Reader) Catalogue() []*CatalogueEntry {
	return rows(r, scanCatalogueEntry, `SELECT type, description, '' FROM catalogue ORDER BY folded`)
}

// CatalogueSize counts the entries.
func (r *Reader) CatalogueSize() int {
	return first(rows(r, column[int], `SELECT count(*) FROM catalogue`))
}

// CatalogueEntry returns that of a type in any letter case, or nil.
func (r *Reader) CatalogueEntry(eventType string) *CatalogueEntry {
	return first(rows(r, scanCatalogueEntry, `SELECT type, description, example FROM catalogue WHERE folded = ?`,
		strings.ToLower(eventType)))
}

// SaveCatalogueEntry adds or replaces one.
func (tx *Tx) SaveCatalogueEntry(e *CatalogueEntry) {
	tx.exec(`INSERT INTO catalogue (folded, type, description, example) VALUES (?, ?, ?, ?) ON CONFLICT (folded)
		DO UPDATE SET type = excluded.type, description = excluded.description, example = excluded.example`,
		strings.ToLower(e.Type), e.Type, e.Description, e.Example)
}

// DeleteCatalogueEntry removes that of a type in any letter case.
func (tx *Tx) DeleteCatalogueEntry(eventType string) {
	tx.exec(`DELETE FROM catalogue WHERE folded = ?`, strings.ToLower(eventType))
}

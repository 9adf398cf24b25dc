package console

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/postern/postern/internal/wire"
)

//go:embed pages assets
var files embed.FS

// pages are parsed on first use: most sidecars never show one.
var pages = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"once": rand.Text, "join": strings.Join,
		"number": number, "relative": relative, "span": span, "stamp": stamp, "milliseconds": milliseconds,
		"tone": tone, "phases": phases,
	}).ParseFS(files, "pages/*.html"))
})

// none is the data of a page that has none.
type none struct{}

// view is what a template gets.
type view[T any] struct {
	*visit
	Title string
	Data  T
}

// show answers with a whole page or, if the template fails, with none of it.
func show[T any](v *visit, name, title string, data T) error {
	var page bytes.Buffer
	if err := pages().ExecuteTemplate(&page, name, view[T]{visit: v, Title: title, Data: data}); err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(v.status)
	_, _ = page.WriteTo(v.w) // Fails only if the browser has left.
	return nil
}

func (v *visit) showProblem(problem *wire.Problem) {
	v.fail(problem)
	if show(v, "problem", problem.Title, none{}) != nil {
		problem.Write(v.w)
	}
}

func asset(name string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		content, _ := files.ReadFile("assets/" + name) // It is embedded.
		w.Header().Set("Cache-Control", "no-cache")
		w.Header().Set("Etag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
		http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
	}
}

// field is one labelled control of a form.
type field struct {
	Name, Label, Hint, Value string
	// Invalid is set if the page's problem names this field.
	Invalid bool
	Options []option
}

type option struct{ Value, Label string }

// Field describes a control. The options of a select are pairs of value and label.
func (v *visit) Field(name, label, hint string, options ...string) field {
	f := field{Name: name, Label: label, Hint: hint, Value: v.Form.Get(name)}
	f.Invalid = v.Problem != nil && slices.Contains(v.Problem.Fields, name)
	for ; len(options) >= 2; options = options[2:] {
		f.Value = strings.ToLower(f.Value)
		f.Options = append(f.Options, option{Value: options[0], Label: options[1]})
	}
	return f
}

// table is rows together with the visit that makes their links.
type table[T any] struct {
	*visit
	Rows []T
	// Older is the cursor of the next page, if there is one.
	Older string
}

func newTable[T any](v *visit, rows []T, next *string) table[T] {
	t := table[T]{visit: v, Rows: rows}
	if next != nil {
		t.Older = *next
	}
	return t
}

// Filtered reports whether the query narrows a list.
func (v *visit) Filtered() bool {
	for _, name := range []string{"org", "account", "status", "event_id", "endpoint_id", "within", "cursor"} {
		if v.query.Get(name) != "" {
			return true
		}
	}
	return false
}

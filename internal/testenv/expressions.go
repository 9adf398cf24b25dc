package testenv

import (
	"encoding/json"
	"fmt"
	"strings"
)

// Text returns a JSON field whose value is a string.
func Text(name, value string) string {
	quoted, _ := json.Marshal(value) //nolint:errchkjson // A string always encodes.
	return fmt.Sprintf("%q:%s", name, quoted)
}

// LargeData returns a data field of 900 KB, for [GrowingExpressions].
func LargeData() string {
	return `"data":{"text":"` + strings.Repeat("a", 450_000) + `","list":[` + strings.Repeat("1,", 225_000) + `1]}`
}

// GrowingExpressions are harmless on an empty event, and would never end on [LargeData].
func GrowingExpressions() []string {
	return []string{
		`[data.text]` + strings.Repeat(`.map(a, a+a+a+a)`, 20) + ` == []`,
		`[data.list]` + strings.Repeat(`.map(a, a+a+a+a)`, 20) + ` == []`,
		`[data.list[0]]` + strings.Repeat(`.map(a, [a,a,a,a])`, 20) + ` == []`,
		`data.list.map(a, data.list.map(b, {"a": b})) == []`,
		`data.list.all(a, data.list.all(b, a == b))`,
	}
}

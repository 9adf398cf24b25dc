package wire

import (
	"bytes"
	"encoding/json"
	"slices"
)

// writeOnly names the fields of which an endpoint does not show all. They count as changed whenever they are given.
var writeOnly = []string{"headers", "oauth2", "tls"}

// Changed returns the JSON names, sorted, of those fields of a change that made a difference.
func (c EndpointChange) Changed(before, after Endpoint) (names []string) {
	was, is := membersOf(before), membersOf(after)
	for name := range membersOf(c) {
		if slices.Contains(writeOnly, name) || !bytes.Equal(was[name], is[name]) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func membersOf[Object Endpoint | EndpointChange](object Object) (members map[string]json.RawMessage) {
	text, _ := json.Marshal(object) //nolint:errchkjson // Neither type holds what JSON cannot.
	_ = json.Unmarshal(text, &members)
	return members
}

package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/policy"
)

// printRoutes gives each route a row, in the order in which they are tried.
func printRoutes(table io.Writer, routes []policy.Route) {
	var rows []string
	for _, route := range routes {
		parts := []string{route.Host}
		add := func(isSet bool, format string, args ...any) {
			if isSet {
				parts = append(parts, fmt.Sprintf(format, args...))
			}
		}
		add(len(route.Methods) > 0, "methods %s", wire.Join(route.Methods))
		add(len(route.Paths) > 0, "paths %s", wire.Join(route.Paths))
		add(route.Credential.Key != "", "%s from key %q", route.Credential.Header, route.Credential.Key)
		add(len(route.CIDRs) > 0, "cidrs %s", wire.Join(route.CIDRs))
		add(len(route.Ports) > 0, "ports %s", wire.Join(route.Ports))
		add(route.PlainHTTP, "plain_http")
		add(route.Opaque, "opaque")
		rows = append(rows, strings.Join(parts, "; "))
	}
	printRow(table, "routes", rows, "")
}

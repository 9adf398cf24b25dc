package pgpool

import (
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"
)

// othersOptions tune another client's own pool, sockets or types. None bears on where the data is or on TLS.
var othersOptions = strings.Fields(`
	connection_limit pool_timeout socket_timeout max_connection_lifetime max_idle_connection_lifetime
	statement_cache_size prepared_statement_cache_size pool pool_size reconnect supa workaround uselibpqcompat
	charset encoding serverversion binary_parameters sslcompression
	keepalives keepalives_idle keepalives_interval keepalives_count fallback_application_name
	preparethreshold preparedstatementcachequeries rewritebatchedinserts defaultrowfetchsize stringtype
	logintimeout sockettimeout tcpkeepalive targetservertype assumeminserverversion`)

// respelt has options of other clients, as pgx spells them. An empty one says what pgx does anyway.
var respelt = map[string]string{
	"pgbouncer=true": "default_query_exec_mode=cache_describe", "pgbouncer=false": "",
	"ssl=false": "sslmode=disable", "ssl=require": "sslmode=require", "sslmode=no-verify": "sslmode=require",
	"gssencmode=disable": "", "gssencmode=prefer": "", "sslaccept=accept_invalid_certs": "",
}

var renamed = map[string]string{
	"applicationname": "application_name", "connecttimeout": "connect_timeout", "currentschema": "search_path",
}

// translate rewrites a URL that was made for Prisma, JDBC or the like. An option that it does not know
// goes to the server as a setting, and the server refuses it by name.
func translate(url string) (base string, options []string) {
	// A ? before the first @ is in the password, unless a / comes before that too.
	_, rest, _ := strings.Cut(url, "://")
	if i := strings.IndexAny(rest, "@/"); i >= 0 && rest[i] == '@' {
		rest = rest[i:]
	}
	_, query, _ := strings.Cut(rest, "?")
	for option := range strings.SplitSeq(query, "&") {
		name, value, _ := strings.Cut(option, "=")
		name = strings.ToLower(name)
		switch spelling, isRespelt := respelt[strings.ToLower(option)]; {
		case isRespelt:
			option = spelling
		case renamed[name] != "":
			option = renamed[name] + "=" + value
		case name == "sslmode":
			option = strings.ToLower(option)
		case name == "options": // JDBC takes a bare = in it, as in -c%20search_path=shop.
			option = name + "=" + strings.ReplaceAll(value, "=", "%3D")
		}
		if option != "" && !slices.Contains(othersOptions, name) {
			options = append(options, option)
		}
	}
	return strings.TrimSuffix(strings.TrimSuffix(url, query), "?"), options
}

// take removes an option that the server would not know, or that a pooler would not pass on.
func take(config *pgxpool.Config, name string) string {
	defer delete(config.ConnConfig.RuntimeParams, name)
	return config.ConnConfig.RuntimeParams[name]
}

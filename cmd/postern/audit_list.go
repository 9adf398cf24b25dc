package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"strings"

	"github.com/postern/postern/internal/audit"
)

// listLines prints the attempts and calls themselves, where a report sums them up.
func listLines(to io.Writer, in audit.Input, asJSON bool) error {
	out := bufio.NewWriter(to)
	encoder := json.NewEncoder(out)
	err := in.Records(func(at audit.Place, line *audit.Record) error {
		listed := line.IsAttempt() || line.Kind == audit.KindCall || line.Kind == audit.KindDisabling ||
			line.Code == audit.LinesLost || line.Code == audit.UncleanStop
		if !listed {
			return nil
		}
		if asJSON {
			return encoder.Encode(struct {
				audit.Place
				*audit.Record
			}{at, line})
		}
		_, err := out.WriteString(describeLine(line))
		return err
	})
	return errors.Join(err, out.Flush())
}

func describeLine(line *audit.Record) string {
	words := []string{stamp(line.Time), cell(line.Kind), cell(line.Code)}
	number := func(n int64) string { return strings.TrimPrefix(strconv.FormatInt(n, 10), "0") }
	for _, field := range [][2]string{
		{"caller_name", line.CallerName}, {"caller", line.Caller}, {"credential", line.Credential},
		{"revoked_caller", line.RevokedCaller}, {"org", line.Org}, {"account", line.Account},
		{"route", line.Route}, {"object", line.Object}, {"changed", strings.Join(line.Changed, ",")},
		{"method", line.Method}, {"host", line.Host}, {"port", number(int64(line.Port))}, {"status", number(int64(line.Status))},
		{"would_refuse", string(line.WouldRefuse)}, {"event_id", line.EventID}, {"endpoint_id", line.EndpointID},
		{"delivery_id", line.DeliveryID}, {"key", line.Key}, {"body_sha256", line.BodySHA256},
		{"count", number(line.Count)}, {"instance", line.Instance},
	} {
		if field[1] != "" {
			words = append(words, field[0]+"="+cell(field[1]))
		}
	}
	return strings.Join(words, " ") + "\n"
}

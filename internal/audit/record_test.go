package audit

import (
	"bytes"
	"encoding/json"
	"net/netip"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func fullRecord() Record {
	addr := netip.MustParseAddr("2001:db8::1")
	return Record{
		Time: time.Date(2026, time.March, 4, 5, 6, 7, 8, time.UTC), Kind: "a", Org: "b", Account: "c",
		EventID: "d", EndpointID: "e", DeliveryID: "f", Route: "g", Object: "h", Caller: "i", Scheme: "j",
		Host: "k", Port: 1, CNAMEs: []string{"l", "m"}, Addresses: []netip.Addr{addr, addr.Next()}, Address: addr,
		Code: "n", Rule: "o", Status: 2, DurationMS: 3, PolicyDigest: "p", BytesSent: 4, BytesReceived: 5,
	}
}

func TestARecordReadsBackAsItWasWritten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want, text := fullRecord(), rapid.OneOf(rapid.String(), rapid.StringOf(rapid.RuneFrom([]rune(`a",:[]{} é`))))
		want.Org, want.CNAMEs[1], want.Port = text.Draw(t, "org"), text.Draw(t, "alias"), rapid.Uint16().Draw(t, "port")
		written, _ := newSealer("").seal(nil, origin, want.encode())
		line, ok := parseLine(written[:len(written)-1])
		var got Record
		unprintable := strings.ContainsFunc(string(written[:len(written)-1]), func(r rune) bool {
			return !strconv.IsPrint(r)
		})
		if !ok || unprintable || line.decode(&got) != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%s read as %+v", written, got)
		}
	})
}

// Collected lines are rebuilt before they are hashed, those of the first release too.
func TestARecordIsSpelledAsTheFirstReleaseDid(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		record := rapid.SampledFrom([]Record{{}, {Changed: []string{}, CNAMEs: []string{""}}, fullRecord()}).Draw(t, "of")
		record.Org = rapid.String().Draw(t, "text") + string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")) +
			"<>&/\b\f\x7f\u2028\ufffd\xe2\x82"
		record.Time = record.Time.Add(rapid.SampledFrom([]time.Duration{0, -8, time.Millisecond - 8}).Draw(t, "later"))
		want, err := json.Marshal(record)
		if got := record.encode(); err != nil || !bytes.Equal(got, printable(want)) {
			t.Fatalf("got %s for %s, %v", got, want, err)
		}
	})
}

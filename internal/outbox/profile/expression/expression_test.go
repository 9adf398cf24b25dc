package expression

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/postern/postern/internal/testenv/simtime"
)

func eventOf(body string) *Event {
	return &Event{ID: "evt_1", Type: "invoice.paid", Time: time.Unix(1790000000, 0), Body: []byte(body)}
}

const invoice = `{"number": "A-7", "amount": 250, "rate": 0.5, "id": 9007199254740993, "top": 18446744073709551615,
	"long": 123456789012345678901234567890, "note": "<é>\n", "none": null, "twice": 1, "twice": 2,
	"lines": [{"sku": "a", "n": 1}, {"sku": "b", "n": 2}], "tags": {"z": 1, "a": 2, "m": 3}}`

func TestTransforms(t *testing.T) {
	var r Runner
	for source, want := range map[string]string{
		`{"text": "Paid: " + data.number}`:                      `{"text":"Paid: A-7"}`,
		`[data.id, data.id + 1, data.rate]`:                     `[9007199254740993,9007199254740994,0.5]`,
		`[data.top, data.long]`:                                 `[18446744073709551615,123456789012345678901234567890]`,
		`[string(data.long), data.note, data.none, data.twice]`: `["123456789012345678901234567890","<é>\n",null,2]`,
		`[event.id, event.type, event.timestamp]`:               `["evt_1","invoice.paid","2026-09-21T14:13:20.000Z"]`,
		`data.tags.map(k, k) + {"y": 1, "b": 2}.map(k, k)`:      `["a","m","z","b","y"]`,
		`data.lines.filter(l, l.n > 1).map(l, {"s": l.sku})`:    `[{"s":"b"}]`,
		`data.lines.map(l, l.sku.upperAscii()).join(", ")`:      `"A, B"`,
		`{"a": data.?gone.orValue("-"), ?"b": data.?gone}`:      `{"a":"-"}`,
		`"%s owes %d %s".format([data.number, 2, data.tags])`:   `"A-7 owes 2 {a: 2, m: 3, z: 1}"`,
		`data.amount > 100 ? data.tags[data.lines[0].sku] : 0`:  `2`,
		`[b"hi", duration("90s"), event.type.split(".")[0]]`:    `["aGk=","90s","invoice"]`,
		`{250: "x", 1: "y"}[data.amount]`:                       `"x"`,
		`data.?tags.optMap(t, t.z + 1).value()`:                 `2`,
	} {
		got, err := r.Body(t.Context(), "acme", source, eventOf(invoice), 1<<20)
		if err != nil || string(got) != want {
			t.Errorf("%s\n gave %s, %v\n want %s", source, got, err, want)
		}
	}
}

func TestFilters(t *testing.T) {
	var r Runner
	for source, want := range map[string]bool{
		`data.amount > 100`:                                    true,
		`data.amount > 250.5 || data.rate > 1`:                 false,
		`data.id == 9007199254740992`:                          false,
		`has(data.gone) && data.gone > 1`:                      false,
		`data.tags == {"a": 2, "m": 3, "z": 1}`:                true,
		`"z" in data.tags && !("q" in data.tags)`:              true,
		`data.number.matches("^[A-Z]-\\d+$")`:                  true,
		`data.lines.exists(l, l.sku in ["b", "c"])`:            true,
		`event.timestamp > timestamp("2026-01-01T00:00:00Z")`:  true,
		"event.type == 'invoice.paid' &&\r\n data.amount > 1 ": true,
	} {
		if got, err := r.Matches(t.Context(), "acme", source, eventOf(invoice)); err != nil || got != want {
			t.Errorf("%s gave %t, %v", source, got, err)
		}
	}
}

func wantFailure(t *testing.T, source string, err error, want string) {
	t.Helper()
	if _, isFailure := errors.AsType[*Failure](err); !isFailure || !strings.Contains(err.Error(), want) {
		t.Errorf("%.100s\n gave %v\n want %s", source, err, want)
	}
}

func TestMistakesHaveTheirColumn(t *testing.T) {
	var r Runner
	for source, want := range map[string]string{
		`data.amount > > 1`:         "at column 15: ",
		`amount > 1`:                "at column 1: undeclared reference to 'amount'",
		"true &&\n  event.type > 1": "at line 2, column 14: ",
		`event.type`:                "gives string, and must give true or false",
		`["a"]` + strings.Repeat(".map(a, a+a+a+a)", 16) + ` == []`: "too much work even on an empty event",
		`payload.amount > 1`:                    "; the variables are data, event.type, ",
		"data.amount\u00a0> 1":                  "; U+00A0 may only stand inside quotes",
		`double(data.amount) == 20`:             "; write the whole number as a fraction",
		`round(data.amount) > 20`:               "rounds",
		`data.name == “Ann”`:                    "; U+201C may only stand inside quotes",
		`data.a.matches("(")`:                   "at column 16: error parsing regexp",
		`data.a.matches(data.b)`:                "must be a text in quotes",
		`data.a.matches("(abc){1000}")`:         "the pattern is too large",
		`google.protobuf.Struct{} == data`:      "a message cannot be built",
		strings.Repeat("1 + ", 1024) + "1 == 1": "is longer than 4096 bytes",
		strings.Repeat("[", 2000):               "recursion",
	} {
		wantFailure(t, source, r.Check(t.Context(), "acme", Filter, source), want)
	}
}

func TestFailuresNameThePlaceAndNeverTheData(t *testing.T) {
	var r Runner
	for source, want := range map[string]string{
		`data.customer.name`:       "at column 14: data.customer.name is not in this event",
		`data.tags[data.number]`:   "at column 10: data.tags[data.number] is not in this event",
		`{"a": "n" + data.amount}`: `at column 11: "n" + data.amount met a value`,
		`timestamp(data.number)`:   "timestamp(data.number) is no time",
		`{data.amount: 1}`:         "a key that is not a string",
		`1.0 / 0.0`:                "not finite",
		`type(data)`:               "JSON cannot hold",
		`[data, data, data, data]`: "gives more than 500 bytes",
	} {
		_, err := r.Body(t.Context(), "acme", source, eventOf(invoice), 500)
		wantFailure(t, source, err, want)
		if err != nil && strings.Contains(err.Error(), "A-7") {
			t.Errorf("%s quotes the event: %v", source, err)
		}
	}
}

func TestGrowthIsBounded(t *testing.T) {
	large := `{"text": "` + strings.Repeat("a", 450_000) + `", "list": [` + strings.Repeat("1,", 225_000) + `1]}`
	chain := func(start, link string) string { return start + strings.Repeat(link, 24) }
	var r Runner
	for _, source := range []string{
		chain(`[event.type]`, `.map(a, a+a+a+a)`),
		chain(`[[1]]`, `.map(a, a+a+a+a)`),
		chain(`[1]`, `.map(a, [a,a,a,a])`),
		chain(`[1]`, `.map(a, {"a":a,"b":a})`),
		chain(`[b"a"]`, `.map(a, a+a+a+a)`),
		`data.list.map(a, data.list.map(b, a))`,
		`data.list.all(a, data.list.all(b, true)) || true`,
		`data.list.map(a, {})`,
		`data.list.all(a, data.list == data.list)`,
		`data.list.all(a, !(2 in data.list))`,
		`data.list.all(a, data[?data.text] != 1)`,
		`data.list.all(a, data.text.size() > 0)`,
		`data.list.all(a, event.timestamp.getHours("Europe/Paris") >= 0)`,
		`data.text.replace("", data.text)`,
		`data.text.split("").join(data.text)`,
		`data.text.indexOf(data.text.substring(200000) + "b")`,
		`data.text.matches("(a?){300}b")`,
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := r.Body(t.Context(), "acme", source, eventOf(large), 1<<20)
		runtime.ReadMemStats(&after)
		wantFailure(t, source, err, "too much work")
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 96<<20 {
			t.Errorf("%s allocated %d MiB in all", source, allocated>>20)
		}
	}
}

func TestADenseEventTakesLittleMemory(t *testing.T) {
	for _, member := range []string{
		`1`, `{}`, `[1]`, `"a"`, `{"b":1,"a":1}`, strings.Repeat("[", 200) + strings.Repeat("]", 200),
		strings.Repeat(`{"":`, 200) + "1" + strings.Repeat("}", 200),
	} {
		body := "[" + strings.Repeat(member+",", 900_000/(len(member)+1)) + "0]"
		// The second holds a value of each member, if it is allowed to.
		for source, mostMiB := range map[string]uint64{`data`: 6, `data + []`: 16} {
			p, err := compile(text{Transform, source})
			if err != nil {
				t.Fatal(err)
			}
			event, before := eventOf(body), liveBytes()
			result, err := p.run(event, maxWork)
			if err != nil && (source == `data` || !errors.Is(err, errTooMuchWork)) {
				t.Fatal(err)
			}
			if after := liveBytes(); after > before+mostMiB<<20 {
				t.Errorf("%s of many %.20s holds %d MiB", source, member, (after-before)>>20)
			}
			runtime.KeepAlive(result)
		}
	}
}

func liveBytes() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

func TestEveryKindOfValueComesThrough(t *testing.T) {
	const long = "1234567890123456789012345678901234567890"
	const given = `{"b": [[], {}, [null, true, false], -0.5, 0.5` + long + `, ` + long + `],
		"\u0061": {"x": 1, "y": [2], "x": ""}}`
	const want = `{"a":{"x":"","y":[2]},"b":[[],{},[null,true,false],-0.5,0.5` + long + `,` + long + `]}`
	var r Runner
	got, err := r.Body(t.Context(), "acme", `data.a == {"x": "", "y": [2]} ? data : {}`, eventOf(given), 1<<20)
	if err != nil || string(got) != want {
		t.Errorf("%s, %v", got, err)
	}
}

// Checking these took time and memory that doubled with each link.
func TestTypesDoNotGrow(t *testing.T) {
	var r Runner
	if err := r.Check(t.Context(), "acme", Transform,
		`[data.a]`+strings.Repeat(`.map(a, {{a:a}:{a:a}})`, 24)); err != nil {
		t.Error(err)
	}
	source := `optional.of(1)` + strings.Repeat(`.optMap(a, {{a:a}:{a:a}})`, 24)
	wantFailure(t, source, r.Check(t.Context(), "acme", Transform, source), "exceeds limit")
}

func TestALargeEventCanBeReshaped(t *testing.T) {
	line := `{"sku": "abcdefghijklmnopqrstuvwxyz", "title": "abcdefghijklmnopqrstuvwxyz", "n": 12345}`
	event := eventOf(`{"lines": [` + strings.Repeat(line+",", 9999) + line + `]}`)
	var r Runner
	body, err := r.Body(t.Context(), "acme", `{"all": data.lines.map(l, {"id": l.sku, "n": l.n * 2})}`, event, 1<<20)
	if err != nil || strings.Count(string(body), "24690") != 10000 {
		t.Fatal(len(body), err)
	}
	densest := `[` + strings.Repeat("1,", 1<<19-20) + `[],{}]`
	body, err = r.Body(t.Context(), "acme", `{"payload": data}`, eventOf(densest), 1<<20)
	if err != nil ||
		string(body) != `{"payload":`+densest+`}` {
		t.Fatal(len(body), err)
	}
}

func TestOneOrganizationKeepsNoOtherWaiting(t *testing.T) {
	simtime.Test(t, func(t *testing.T) {
		var r Runner
		ctx, release := context.WithCancel(t.Context())
		defer release()
		hold := func(org string) {
			for range 10 {
				go func() { _ = r.inTurn(ctx, org, 1<<19, func() error { <-ctx.Done(); return nil }) }()
			}
			synctest.Wait()
		}
		matches := func(body string) error {
			ctx, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			_, err := r.Matches(ctx, "quiet", `data != null`, eventOf(body))
			return err
		}
		large := `"` + strings.Repeat("a", lightBody) + `"`
		hold("greedy")
		if matches(large) != nil {
			t.Error("a large event waited for one other organization")
		}
		hold("greedy too")
		if matches(`1`) != nil {
			t.Error("a small event waited")
		}
		if err := matches(large); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a third large event ran beside two: %v", err)
		}
	})
}

func TestOnlyAnObjectOrNullCanLackAField(t *testing.T) {
	for data, missing := range map[string]bool{
		`{}`: true, `{"invoice":{}}`: true, `{"invoice":null}`: true, `{"invoice":{"lines":[]}}`: true,
		`{"invoice":"in_1"}`: false, `{"invoice":[{"lines":[1]}]}`: false, `{"invoice":{"lines":5}}`: false,
		`"text"`: false, `[1]`: false, `5`: false,
	} {
		_, err := new(Runner).Matches(t.Context(), "acme", `has(data.other) || data.invoice.lines[0] > 100`,
			&Event{Body: []byte(data)})
		if failure, failed := errors.AsType[*Failure](err); !failed || failure.MissingField != missing {
			t.Errorf("%s: got %v", data, err)
		}
	}
}

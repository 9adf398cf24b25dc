package expression

import "testing"

const order = `{"total": 1234567.5, "price": 19.99, "whole": 20, "cents": 1999, "tiny": 0.00001, "half": 2.675,
	"exact": 99999999999999.99, "noisy": 0.10000000000000001, "wei": 123456789012345678901234567890,
	"seconds": 1790000000, "millis": 1790000000123, "float": 1790000000.123, "zone": " Asia/Tokyo", "city": "Paris",
	"naive": "2026-09-21T14:13:20", "id": 9007199254740993, "fee": 0.00, "plan": 2.0, "never": null}`

func wantBodies(t *testing.T, bodies map[string]string) {
	t.Helper()
	var r Runner
	for source, want := range bodies {
		got, err := r.Body(t.Context(), "acme", source, eventOf(order), 1<<20)
		if err != nil || string(got) != want {
			t.Errorf("%s\n gave %s, %v\n want %s", source, got, err, want)
		}
	}
}

func TestMoneyIsWorkedOutInDecimals(t *testing.T) {
	wantBodies(t, map[string]string{
		`[string(data.total), string(data.tiny), string(1e21)]`:                     `["1234567.5","0.00001","1000000000000000000000"]`,
		`[0.1 + 0.2, 1.1 * 1.1, 0.3 - 0.1, 0.3 / 0.1]`:                              `[0.3,1.21,0.2,3]`,
		`[int(data.price * 100.0), int(data.price * 100)]`:                          `[1999,1999]`,
		`[data.whole * 1.19, data.cents / 100.0, double(data.whole) + 1]`:           `[23.8,19.99,21]`,
		`[string(data.price * 3), string(data.whole * 3), data.price * data.whole]`: `["59.97","60",399.8]`,
		`[data.cents / 100, data.cents % 100, data.id - 1]`:                         `[19,99,9007199254740992]`,
		`"%.2f %.2f %.2f %.0f 100%%".format([data.half, data.whole, -0.001, 2.5])`:  `"2.68 20.00 0.00 3 100%"`,
		`"%s %d %.1f".format([data.wei, data.wei, data.id])`:                        `"123456789012345678901234567890 123456789012345678901234567890 9007199254740993.0"`,
		`[data.exact, string(data.exact), "%.2f".format([data.exact])]`:             `[99999999999999.99,"99999999999999.99","99999999999999.99"]`,
		`[1 < data.exact, 0.1 == data.noisy, data.noisy in [0.1], int(data.exact)]`: `[true,true,true,99999999999999]`,
		`[data.price * 100 % 100, data.price % 1, -7.5 % 2.0, 1 % 0.3]`:             `[99,0.99,-1.5,0.1]`,
		`[-data.fee, string(-data.fee), -data.price, -data.whole]`:                  `[0,"0",-19.99,-20]`,
		`[{2: "pro"}[data.plan], data.plan in {2: 0}, data.half in {2: 0}]`:         `["pro",true,false]`,
		`double("%.2f".format([data.half]))`:                                        `2.68`,
		`data.price % 0 == 0 || true`:                                               `true`,
		`[1e300 * 10, 1e-300 + 1]`:                                                  `[1e+301,1]`,
	})
}

func TestTimesAreReadAsProgramsWriteThem(t *testing.T) {
	bodies := map[string]string{
		`timestamp(event.timestamp).getHours("Europe/Berlin")`:                       `16`,
		`[event.timestamp.getHours(data.zone), event.timestamp.getHours("-02:30")]`:  `[23,11]`,
		`[timestamp(data.millis), timestamp(data.float)]`:                            `["2026-09-21T14:13:20.123Z","2026-09-21T14:13:20.123Z"]`,
		`[data.never == event.timestamp, timestamp(data.millis) != event.timestamp]`: `[false,true]`,
		`timestamp(253402300799000)`:                                                 `"9999-12-31T23:59:59.000Z"`,
		`timestamp("2026-09-21")`:                                                    `"2026-09-21T00:00:00.000Z"`,
		`[duration("7d"), duration("-1d12h"), duration(" 90m")]`:                     `["604800s","-129600s","5400s"]`,
	}
	for _, spelling := range []string{
		`data.seconds`, `data.seconds * 1000000`, `"1790000000"`, `"1790000000000"`, `data.naive + "Z"`, `"2026-09-21 16:13:20+02"`,
		`"2026-09-21T16:13:20.000+0200"`, `"2026-09-21 14:13:20 UTC"`, `"2026-09-21 16:13:20 +0200"`,
		`" 2026-09-21t14:13:20z"`, `"Mon, 21 Sep 2026 14:13:20 GMT"`, `"Mon, 21 Sep 2026 16:13:20 +0200"`,
		`"2026-09-21T16:13:20+02:00[Europe/Berlin]"`,
	} {
		bodies[`timestamp(`+spelling+`) == event.timestamp`] = `true`
	}
	wantBodies(t, bodies)
}

func TestAnUnclearTimeOrZoneIsNamed(t *testing.T) {
	var r Runner
	for source, want := range map[string]string{
		`event.timestamp.getHours("Europe/Berln") < 18`:           "no known time zone",
		`event.timestamp.getHours("Local") < 18`:                  "no known time zone",
		`has(data.a) && event.timestamp.getHours("CEST") < 18`:    "no known time zone",
		`event.timestamp > timestamp("2026-01-01T10:00:00")`:      "without a zone",
		`event.timestamp > timestamp("01/02/2026")`:               "is no time",
		`event.timestamp > timestamp("20260102")`:                 "is no time",
		`event.timestamp > timestamp("20260102090000")`:           "is no time",
		`event.timestamp > timestamp(20260102090000)`:             "is no time",
		`event.timestamp > timestamp(20260102090000123)`:          "is no time",
		`event.timestamp - event.timestamp > duration("1 month")`: "is no duration",
	} {
		wantFailure(t, source, r.Check(t.Context(), "acme", Filter, source), want)
	}
	for source, want := range map[string]string{
		`event.timestamp.getHours(data.city)`:     "no known time zone",
		`timestamp(data.naive)`:                   "without a zone",
		`data.naive == event.timestamp`:           "inside timestamp()",
		`timestamp("2026-09-21") != data.seconds`: "inside timestamp()",
		`string(data.price / 0)`:                  "not finite",
	} {
		_, err := r.Body(t.Context(), "acme", source, eventOf(order), 1<<20)
		wantFailure(t, source, err, want)
	}
}

package e2e_test

import (
	"strings"
	"testing"

	h "github.com/postern/postern/internal/testenv"
)

func TestABadDatabaseURLNamesItsFaultAndNotItsPassword(t *testing.T) {
	t.Parallel()
	w, host := h.NewWorld(t), "127.0.0.1:"+h.FreePort(t)
	good := "postern:hunter2@" + host + "/db?"
	for url, want := range map[string]string{
		good + "sslmode=sometimes":                           "sslmode",
		good + "connect_timeout=soon":                        "connect_timeout",
		good + "pool_max_conns=0":                            "pool_max_conns",
		good + "target_session_attrs=writer":                 "target_session_attrs",
		good + "sslmode=verify-full&sslrootcert=missing.pem": "missing.pem",
		good + "sslcert=ca.pem&sslkey=missing.key":           "missing.key",
		good + "sslmode":                                     "name=value",
		host + "/db?password=a&hunter2":                      "name=value",
		"postern:hunter2/hunter2@" + host + "/db":            "in its password",
		host + "/hunter2@" + host + "/db":                    "in its password",
		"postern:hunter2%zz@" + host + "/db":                 "password",
	} {
		result := w.Run([]string{"POSTERN_DATABASE_URL=postgres://" + url, "POSTERN_MASTER_KEY=" + h.MasterKey}, "",
			"serve")
		if result.Status == 0 || !strings.Contains(result.Stderr, want) || strings.Contains(result.Stderr, "hunter2") ||
			strings.Contains(result.Stderr, "password") != strings.Contains(want, "password") {
			t.Errorf("%s: %+v", url, result)
		}
	}
}

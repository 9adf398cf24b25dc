package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

func mustLoad(t *testing.T, environ ...string) *Settings {
	t.Helper()
	s, err := Load(environ)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestDefaultsAreTheContract(t *testing.T) {
	s := mustLoad(t)
	if s.Listen.String() != "127.0.0.1:8470" || time.Duration(s.Timeout) != 8*time.Second || s.Concurrency != 3 ||
		s.MaxBody != 1<<20 ||
		s.AccountRate.String() != "20/s" || s.OrgBurst != 250 || s.Database() != SQLite || s.EndpointQuota != 10 ||
		s.MetricsListen.On() {
		t.Errorf("%+v", s)
	}
}

func TestValuesAsPeopleTypeThem(t *testing.T) {
	path := filepath.Join(t.TempDir(), "token")
	if err := os.WriteFile(path, []byte("\uFEFFsesame\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	tidy := mustLoad(t, "POSTERN_TOKEN=sesame", "POSTERN_TIMEOUT=90s", "POSTERN_MAX_BODY=65536",
		"POSTERN_ALLOW_CIDRS=10.0.0.0/8,10.9.0.1/32",
		"POSTERN_DNS_SERVERS=10.0.0.2:53,[::1]:53", "POSTERN_LISTEN=127.0.0.1:1", "POSTERN_ORG_RATE=5/m",
		"POSTERN_PORTAL_URL=https://a.lab/Hooks", "POSTERN_PORTAL_COLOR=#00aaff")
	loose := mustLoad(t, "POSTERN_TOKEN_FILE="+path, "POSTERN_TIMEOUT=1M 30S\r", "POSTERN_MAX_BODY=64 kib",
		"POSTERN_ALLOW_CIDRS= 10.0.0.0/8 , 10.9.0.1,\n",
		"POSTERN_DNS_SERVERS=10.0.0.2 ::1", "POSTERN_LISTEN=LocalHost:1", "POSTERN_ORG_RATE=5 / M",
		"POSTERN_METRICS_LISTEN=Off", "POSTERN_CONCURRENCY= ",
		"POSTERN_PORTAL_URL=HTTPS://A.lab:443/Hooks/", "POSTERN_PORTAL_COLOR=0AF")
	tidy.TokenFile = path
	if !reflect.DeepEqual(tidy, loose) {
		t.Errorf("\n%+v\n%+v", tidy, loose)
	}
}

func TestABadValueNamesItsSettingAndAnExample(t *testing.T) {
	utf16 := filepath.Join(t.TempDir(), "key")
	if err := os.WriteFile(utf16, []byte("\xff\xfek\x00"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, setting := range []string{
		"TIMEOUT=8", "TIMEOUT=0s", "TIMEOUT=1h", "CONCURRENCY=0", "CONCURRENCY=3.5", "MAX_BODY=1,5MiB", "MAX_BODY=1GiB",
		"LISTEN=8470", "LISTEN=off", "ORG_RATE=NaN/s", "ACCOUNT_BURST=-1", "DNS_SERVERS=dns.lab",
		"ALLOW_CIDRS=10.0.0.0/33", "DENY_CIDRS=::ffff:10.0.0.1", "ALLOW_PORTS=0", "OWN_DOMAINS=https://a.lab",
		"DEV_ORIGINS=localhost:3000",
		"KEYS_DIR=/no/such/folder", "TOKEN=HIDDEN HIDDEN",
		"TOKEN_FILE=/no/such/file",
		"MASTER_KEY=HIDDEN", "AUDIT_LOG=Off", "AUDIT_LOG=stdout", "AUDIT_KEY_FILE=" + utf16,
		"DATABASE_URL=mysql://u:HIDDEN@db/x",
		"PORTAL_URL=http://example.lab", "PORTAL_URL=https://u:HIDDEN@a.lab", "PORTAL_URL=https://a.lab/{x}",
		"PORTAL_URL=https://a.lab/../x", "PORTAL_COLOR=red;}", "PORTAL_FRAME_ANCESTORS=*",
		"PORTAL_FRAME_ANCESTORS=https://a.lab;sandbox",
	} {
		name, _, _ := strings.Cut(prefix+setting, "=")
		_, err := Load([]string{prefix + setting})
		if err == nil || !strings.HasPrefix(err.Error(), name+": ") ||
			!strings.Contains(err.Error(), "for example "+name+"=") || strings.Contains(err.Error(), "HIDDEN") {
			t.Errorf("%s: %v", setting, err)
		}
	}
}

func TestAMisspeltSettingStopsTheStart(t *testing.T) {
	for _, typo := range []string{"POSTERN_DENY_CIDR=10.0.0.0/8", "postern_token=x", "POSTERN_ALLOW_PORT=8443", "POSTERN_URI=x"} {
		if _, err := Load([]string{typo}); err == nil || !strings.Contains(err.Error(), "did you mean") {
			t.Errorf("%s: %v", typo, err)
		}
	}
	for _, guess := range []string{
		"POSTERN_DENY_HOSTS=a.lab", "POSTERN_ALLOW_HOSTS=a.lab", "POSTERN_POLICY=policy.yaml",
	} {
		if _, err := Load([]string{guess}); err == nil || !strings.Contains(err.Error(), "POSTERN_POLICY_FILE") {
			t.Errorf("%s: %v", guess, err)
		}
	}
	s := mustLoad(t, "POSTERN_PORT=tcp://10.0.0.1:8470", "POSTERN_PORT_8470_TCP_ADDR=10.0.0.1",
		"POSTERN_DB_SERVICE_HOST=10.0.0.2", "POSTERN_CLIENT_NAME=x", "POSTERN_ORG=acme")
	if !slices.Equal(s.Ignored, []string{"POSTERN_CLIENT_NAME", "POSTERN_ORG"}) {
		t.Errorf("ignored: %v", s.Ignored)
	}
}

// A shell's <(command) is such a file.
func TestATokenFromAPipeIsReadOnce(t *testing.T) {
	pipe, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer pipe.Close()
	_, err = writer.WriteString("sesame\n")
	if err := errors.Join(err, writer.Close()); err != nil {
		t.Fatal(err)
	}
	s := mustLoad(t, fmt.Sprint("POSTERN_TOKEN_FILE=/dev/fd/", pipe.Fd()))
	if token, err := s.ReadToken(); token != "sesame" || err != nil {
		t.Errorf("got %q and %v", string(token), err)
	}
}

package auth

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"strconv"
	"strings"
	"time"
)

// newSession returns its own end, signed. Nothing is stored, so any replica
// with the same token knows it.
func newSession(token string, end time.Time) string {
	until := strconv.FormatInt(end.Unix(), 10)
	mac := hmac.New(sha256.New, []byte(token))
	mac.Write([]byte("postern console session until " + until))
	return until + "." + base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

func isSession(token, session string, now time.Time) bool {
	until, _, _ := strings.Cut(session, ".")
	seconds, err := strconv.ParseInt(until, 10, 64)
	return err == nil && now.Unix() < seconds &&
		hmac.Equal([]byte(session), []byte(newSession(token, time.Unix(seconds, 0))))
}

// NewSession returns the value of a cookie that stands for the token until end.
func (g Guard) NewSession(end time.Time) string { return newSession(g.token, end) }

// IsSession reports whether a cookie's value is that of a session which has not ended.
func (g Guard) IsSession(value string) bool {
	return g.hasToken && isSession(g.token, value, time.Now())
}

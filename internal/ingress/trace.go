package ingress

import (
	"net/http"
	"strings"
)

// TraceParent returns a caller's W3C trace context, if it has the right form.
func TraceParent(r *http.Request) string {
	if given := r.Header.Get("Traceparent"); len(given) == 55 && strings.Trim(given, "0123456789abcdef-") == "" {
		return given
	}
	return ""
}

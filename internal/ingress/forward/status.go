package forward

import (
	"fmt"
	"net/http"

	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
)

// errorTypes holds the nearest type of RFC 9209, section 2.3, for a code.
var errorTypes = map[proxy.Code]string{
	policy.AddressDenied:   "destination_ip_prohibited",
	proxy.DNSNotFound:      "dns_error",
	proxy.DNSFailed:        "dns_error",
	proxy.ConnectionFailed: "destination_unavailable",
	proxy.TLSFailed:        "tls_protocol_error",
	proxy.Timeout:          "http_response_timeout",
	proxy.RedirectRefused:  "proxy_internal_response",
	proxy.BadStatus:        "http_protocol_error",
	proxy.Busy:             "connection_limit_reached",
}

func refusalStatus(problem *wire.Problem) string {
	errorType, known := errorTypes[problem.Code]
	switch {
	case known:
	case problem.Status == http.StatusForbidden:
		errorType = "http_request_denied"
	case problem.Status < http.StatusInternalServerError:
		errorType = "http_request_error"
	default:
		errorType = "proxy_internal_error"
	}
	status := fmt.Sprintf("postern; error=%s; details=%q", errorType, problem.Code)
	if problem.Attempt != nil && problem.Attempt.Status != 0 {
		status += fmt.Sprintf("; received-status=%d", problem.Attempt.Status)
	}
	return status
}

func relayStatus(received int) string { return fmt.Sprintf("postern; received-status=%d", received) }

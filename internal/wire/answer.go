package wire

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"strings"

	"github.com/postern/postern/proxy"
)

const maxResponseBytes = 1 << 10

// readable returns the start of a receiver's answer. Some compress theirs unasked.
func readable(response *proxy.Response) (text string, isCut, isBinary bool) {
	body, isCut := response.Body, response.Truncated
	if strings.EqualFold(response.Header.Get("Content-Encoding"), "gzip") {
		if unpacker, err := gzip.NewReader(bytes.NewReader(body)); err == nil {
			body, err = io.ReadAll(io.LimitReader(unpacker, maxResponseBytes+1))
			isCut = isCut || err != nil
		}
	}
	isBinary = len(body) > 0 && !strings.HasPrefix(http.DetectContentType(body), "text/")
	return shortened(string(body[:min(len(body), maxResponseBytes)])), isCut || len(body) > maxResponseBytes, isBinary
}

func location(response *proxy.Response) string {
	if response.Status/100 != 3 {
		return ""
	}
	return shortened(response.Header.Get("Location"))
}

func shortened(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), maxResponseBytes)], "?")
}
